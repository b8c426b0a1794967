package admin_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestSkippedDeadLetterBecomesAMarkerWithItsID(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 3)
	f.exec(appendSQL, "a", []byte("poison"), 2)
	f.relay(nil)
	hold := f.awaitHold(cursor.DeadLetter)
	var version int64
	equal(f, "view", nil, f.db.Pool.QueryRow(t.Context(), `SELECT version FROM dead_letters`).Scan(&version))
	equal(f, "version in the view", 2, version)

	equal(f, "skipped", 1, must(f.Skip(t.Context(), hold, "bad import")))
	f.awaitDrained()
	equal(f, "published", []string{"1 Changed", "2 " + outbox.Skipped, "3 Changed"}, f.broker.story("a"))
	equal(f, "marker's id", must(f.Inspect(t.Context(), hold.Aggregate())).Events[1].ID, f.broker.of("a")[1].Event.ID)

	f.wantChanged(f.Skip(t.Context(), hold, ""))
	log := must(f.Audit(t.Context(), 0))
	equal(f, "audit log", []admin.AuditEntry{{
		At: log[0].At, Role: log[0].Role, Actor: "tester", Action: "skip dead_letter", Subject: "order/a", Detail: "versions 2 to 2", Note: "bad import", Done: true,
	}}, log)
}

func TestLateProducerThatCommitsFirstBeatsTheSkip(t *testing.T) {
	f := setUp(t)
	f.append("a", 3)
	f.relay(nil)
	hold := f.awaitHold(cursor.Gap)
	late := f.begin(pgx.ReadCommitted)
	must(late.Exec(t.Context(), appendSQL, "a", nil, 2))

	_, err := f.Skip(t.Context(), hold, "")
	equal(f, "gave up on the open producer", true, errors.Is(err, admin.ErrProducerOpen))

	skipped := make(chan error, 1)
	go func() {
		for {
			if _, err := f.Skip(t.Context(), hold, ""); !errors.Is(err, admin.ErrProducerOpen) {
				skipped <- err
				return
			}
		}
	}()
	testharness.Eventually(t, "the skip to wait", func() (waits bool) {
		const sql = `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1 AND wait_event = 'transactionid')`
		return f.db.Pool.QueryRow(t.Context(), sql, f.db.Schema).Scan(&waits) == nil && waits
	})
	equal(f, "commit", nil, late.Commit(t.Context()))
	f.wantChanged(0, <-skipped)
	equal(f, "audit log", 0, len(must(f.Audit(t.Context(), 0))))
	equal(f, "skipped once listed again", 1, must(f.Skip(t.Context(), f.awaitHold(cursor.Gap), "")))
	f.awaitDrained()
	equal(f, "published", []string{"1 " + outbox.Skipped, "2 Changed", "3 Changed"}, f.broker.story("a"))
}

func TestLateProducerThatComesAfterTheSkipIsRefused(t *testing.T) {
	f := setUp(t)
	f.append("a", 2)
	stop := f.relay(nil)
	hold := f.awaitHold(cursor.Gap)
	stop() // Only the marker's row, and no cursor, stands in the producer's way.
	equal(f, "skipped", 1, must(f.Skip(t.Context(), hold, "")))

	late := outbox.Event{Aggregate: hold.Aggregate(), Type: "Changed", Version: 1}
	_, err := outbox.Outbox{Schema: f.db.Schema}.Append(t.Context(), f.begin(pgx.ReadCommitted), late)
	equal(f, "version conflict", true, errors.Is(err, outbox.ErrVersionConflict))
}

func TestWideGapIsSeededNotSkipped(t *testing.T) {
	f := setUp(t)
	f.append("a", 1<<40)
	f.append("b", 5)
	f.relay(nil)
	testharness.Eventually(t, "two gaps", func() bool { return f.status().HeldBy[cursor.Gap] == 2 })
	holds := must(f.Holds(t.Context(), admin.HoldFilter{}))
	_, err := f.Skip(t.Context(), holds[0], "")
	equal(f, "too wide", true, errors.Is(err, admin.ErrGapTooWide))

	seeded := must(f.Seed(t.Context(), admin.Seeding{Query: `VALUES ('order', 'a', (1::bigint << 40) - 1), ('order', 'b', 4);`}))
	equal(f, "moved", 2, seeded.Moved)
	f.awaitDrained()
	equal(f, "published", []string{"5 Changed"}, f.broker.story("b"))
	f.wantChanged(f.Skip(t.Context(), holds[1], ""))
}

func (f *fixture) wantChanged(skipped int64, err error) {
	f.Helper()
	if skipped != 0 || !errors.Is(err, admin.ErrChanged) {
		f.Fatalf("skipped %d with error %v, want a refusal", skipped, err)
	}
}
