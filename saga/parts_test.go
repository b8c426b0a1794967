package saga_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/saga"
)

// noise returns n texts of 900 bytes that do not compress.
func noise(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		for len(texts[i]) < 900 {
			texts[i] += rand.Text()
		}
		texts[i] = texts[i][:900]
	}
	return texts
}

// It has a server of its own, since the WAL is the whole server's.
func TestWideSagaWritesInProportionToItsSize(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDBAt(t, testharness.Postgres(t, localpg.Options{}).URL())
	written := func(what string, most int, work func()) {
		const position = `SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint`
		before := column[int](t, db.Pool, position)[0]
		work()
		bytes := column[int](t, db.Pool, position)[0] - before
		if t.Logf("%s: %d bytes of WAL", what, bytes); bytes > most {
			t.Errorf("that is over %d", most)
		}
	}
	wide := saga.Define[job]("wide", eachOf(nothing[string]()))
	patient := saga.Define[job]("patient", saga.Repeat[job]{
		Name: "again", Steps: steps{waiting("wait")}, Until: func(j job) bool { return len(j.Notes) == 2 },
	})
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, wide, patient)
	written("1,000 branches", 20<<20, func() {
		start(t, db.Pool, e.Client, wide, "wide", job{Items: noise(1000)})
		settle(t, e)
		await(t, e.Client, "wide", saga.Completed)
	})
	written("500 messages with no engine", 5<<20, func() {
		start(t, db.Pool, e.Client, patient, "patient", job{})
		texts := noise(500)
		for _, text := range texts {
			ok(t, goAhead.Send(t.Context(), e.Client, "patient", text))
		}
		settle(t, e)
		equal(t, must(patient.Get(t.Context(), e.Client, "patient")).State.Notes, texts[:2])
	})
	equal(t, column[string](t, db.Pool, `SELECT DISTINCT saga_id FROM saga_parts`), []string{"wide"})
}

func TestSagaInPartsIsShownSignalledAndUndoneLikeAnyOther(t *testing.T) {
	t.Parallel()
	const width = 20
	r := runner(t, saga.Each[job, job]{
		Name: "outer", Of: func(j job) []job { return []job{j, {Items: []string{"last"}}} },
		Steps: steps{eachOf(
			saga.Local[string]{
				Name: "a",
				Do:   func(_ context.Context, _ *saga.Tx, item *string) error { *item += "!"; return nil },
				Undo: func(ctx context.Context, tx *saga.Tx, item *string) error { return write(ctx, tx, tx.SagaID, *item) },
			},
			saga.Wait[string]{Name: "wait", For: saga.Receive[string](goAhead, nil)},
		)},
	})
	var items, undone []string
	for i := range width {
		items, undone = append(items, fmt.Sprint(i)), append(undone, fmt.Sprint(i, "!"))
	}
	equal(t, len(r.Start("1", job{Items: items}).Active), width+1)
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "", saga.To("0", "0")))
	r.Settle()
	equal(t, must(r.Client.List(t.Context(), saga.Filter{}))[0].Active[0].Step, "wait[0][1]")
	ok(t, r.Client.Cancel(t.Context(), "1", ""))
	equal(t, r.Finish("1").Status, saga.Compensated)
	wantEffects(t, r.Pool, "1", append(undone, "last!")...)
}
