package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
)

func (f *fixture) requireStandby(name string) {
	f.exec(`ALTER SYSTEM SET synchronous_standby_names = '` + name + `'`)
	f.exec(`SELECT pg_reload_conf()`)
	f.awaitCount(`pg_settings WHERE name = 'synchronous_standby_names' AND setting = '`+name+`'`, 1)
}

const awaitingStandby = `pg_stat_activity WHERE wait_event = 'SyncRep'`

func TestNothingIsAckedBeforeTheSynchronousStandbyHasIt(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, inordertest.NewDBAt(t, testharness.Postgres(t, localpg.Options{}).URL()))
	c := f.consumer(func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		_, _ = tx.Exec(ctx, `SET LOCAL synchronous_commit = off; SET LOCAL client_min_messages = error`) // record reports a failure.
		return record(ctx, tx, e)
	})
	in := f.feed(c)
	in.deliver(event("a", 1))

	t.Cleanup(func() { f.requireStandby("") }) // After a failure, commits would keep the consumer from stopping.
	awaitHeld := func(msg *message.Message, query string) {
		testharness.Eventually(t, query, func() bool {
			wantUnacked(t, msg)
			return f.count(query) == 1
		})
	}

	stray := message.NewMessage("no event", nil)
	for _, msg := range []*message.Message{new(event("a", 2)).Message(), new(event("a", 1)).Message(), new(event("a", 9)).Message(), stray} {
		f.requireStandby("away")
		// Commits begin to wait only once the checkpointer has read the setting.
		f.exec(`CHECKPOINT`)
		in.messages <- msg
		// A cancelled wait makes the commit visible, so that the next try finds a duplicate.
		awaitHeld(msg, awaitingStandby)
		for range 2 {
			var cancelled time.Time
			f.must(f.Pool.QueryRow(ctx, `SELECT query_start, pg_cancel_backend(pid) FROM `+awaitingStandby).Scan(&cancelled, nil))
			awaitHeld(msg, awaitingStandby+` AND query_start > '`+cancelled.Format(time.RFC3339Nano)+`'`)
		}
		wantUnacked(t, msg)
		f.requireStandby("")
		awaitAcks(t, msg)
	}
	f.wantEffects("a", "a1", "a2")
	f.wantParked("a9 gap")
}
