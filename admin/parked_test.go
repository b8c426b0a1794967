package admin_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
)

func (b *billing) firstParked() admin.Parked {
	return must(b.Parked(b.Context(), admin.ParkedFilter{}))[0]
}

func TestSkipOfAGapIsRefusedOnceMissingEventsHaveArrived(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 2, 3, 4)
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	b.deliver("a", 4)
	for _, arrival := range []int64{3, 1, 2} { // One is parked, one moves the cursor, and one closes the gap.
		listed := b.firstParked()
		b.deliver("a", arrival)
		f.wantChanged(0, b.SkipParked(t.Context(), listed, ""))
	}
	b.awaitEffects("a1 a2 a3 a4")
	equal(f, "audit log", 0, len(must(b.Audit(t.Context(), 0))))
}

func TestSkipOfAnEventIsRefusedOnceItIsParkedForAnotherCause(t *testing.T) {
	f := setUp(t)
	f.append("a", 1)
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	b.exec(`ALTER TABLE effects ADD CHECK (false)`)
	b.deliver("a", 1)
	listed := b.firstParked()
	equal(f, "cause", consumer.Failed, listed.Cause)
	listed.Cause = consumer.Unhandled // As it was before the handler was deployed.
	f.wantChanged(0, b.SkipParked(t.Context(), listed, ""))
	equal(f, "skip", nil, b.SkipParked(t.Context(), b.firstParked(), ""))
}

// stageConflict has billing apply version 1 of an order, and then meet versions 1 and 2 of another producer's.
func stageConflict(t *testing.T) *billing {
	f, other := setUp(t), open(t)
	f.append("a", 1, 2)
	other.append("a", 1, 2)
	f.publish()
	other.publish()
	b := f.billing(consumer.FromVersionOne)
	b.deliver("a", 1)
	b.producer = other
	b.deliver("a", 1, 2)
	b.producer = f
	equal(f, "problems", []string{"parked_conflict"}, codes(b.status().Problems))
	return b
}

func TestSkippedConflictLeavesTheCursorAlone(t *testing.T) {
	b := stageConflict(t)
	for range 2 {
		equal(b.fixture, "skip", nil, b.SkipParked(t.Context(), b.firstParked(), ""))
	}
	b.deliver("a", 2)
	b.awaitEffects("a1 a2")
	equal(b.fixture, "healthy", true, b.status().Healthy)
}

func TestConflictIsResolvedForAProducerThatWasReplaced(t *testing.T) {
	b := stageConflict(t)
	equal(b.fixture, "resolve", nil, b.ResolveFork(t.Context(), b.firstParked(), ""))
	b.awaitEffects("a1 a1 a2")
	equal(b.fixture, "healthy", true, b.status().Healthy)
}

func TestRepairsFromGoAreAudited(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 2)
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	b.exec(`ALTER TABLE effects ADD CHECK (false)`)
	b.deliver("a", 1)
	operator, a := consumer.Operator{Pool: b.db.Pool, Schema: b.db.Schema, Actor: "tool", Note: "why"}, outbox.Aggregate{Type: "order", ID: "a"}
	for must(operator.Retry(t.Context(), "billing", a)) == 0 { //nolint:revive // The replica is trying it just now.
	}
	b.exec(`ALTER TABLE audit ADD CONSTRAINT unwritable CHECK (false) NOT VALID`)
	_, err := operator.Skip(t.Context(), "billing", a, 1)
	equal(f, "a skip that cannot be audited is not done", true, err != nil && b.firstParked().Version == 1)
	b.exec(`ALTER TABLE audit DROP CONSTRAINT unwritable`)
	must(operator.Skip(t.Context(), "billing", a, 1))

	f.append("b", 2)
	f.exec(`INSERT INTO holds (shard, aggregate_type, aggregate_id, version, through) VALUES (0, 'order', 'b', 1, 2)`)
	must(f.Retry(t.Context(), admin.HoldFilter{}))
	f.republish(admin.Selection{AggregateType: "order"})
	var log []string
	for _, e := range slices.Concat(must(b.Audit(t.Context(), 0)), must(f.Audit(t.Context(), 0))) {
		log = append(log, strings.TrimSpace(e.Actor+" "+e.Action+" "+e.Subject+" "+e.Note))
	}
	equal(f, "audit logs", []string{"tool skip parked order/a why", "tool retry parked order/a why", "tester republish order", "tester retry holds order/b"}, log)
}

func TestResetAndItsClearingCommitTogetherOrNotAtAll(t *testing.T) {
	f := setUp(t)
	f.append("a", 1)
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	b.deliver("a", 1)
	for _, reset := range []admin.Reset{
		{Truncate: []string{"effects", "misspelled"}},
		{Truncate: []string{"effects", "parked"}},
		{Truncate: []string{"effects"}, Clear: func(ctx context.Context, tx pgx.Tx) error { return errors.Join(tx.Commit(ctx), errors.New("no")) }},
		{Truncate: []string{"effects"}, From: f.broker.sent[0].Event.CreatedAt.AddDate(1, 0, 0)},
	} {
		equal(f, "refused", true, b.ResetConsumer(t.Context(), "billing", reset) != nil)
		b.deliver("a", 1)
		b.awaitEffects("a1")
	}
	equal(f, "unknown", true, errors.Is(b.ResetConsumer(t.Context(), "biling", admin.Reset{}), admin.ErrUnknownConsumer))
	equal(f, "reset", nil, b.ResetConsumer(t.Context(), "billing", admin.Reset{Clear: func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `DELETE FROM effects`)
		return err
	}}))
	b.awaitEffects("")
	b.deliver("a", 1)
	b.awaitEffects("a1")
}
