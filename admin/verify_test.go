package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// billing is a consumer in a schema of its own. The test delivers its events by
// hand and stages its positions; a running replica takes up what is parked.
type billing struct {
	*fixture
	producer *fixture
	consumer *consumer.Consumer
}

func (f *fixture) billing(start consumer.Start) *billing {
	b := &billing{fixture: open(f.T), producer: f}
	b.exec(`CREATE TABLE effects (n serial, event text)`)
	b.consumer = must(consumer.New(b.db.Pool, consumer.Config{Name: "billing", Schema: b.db.Schema, Start: start, Logger: slog.New(slog.DiscardHandler)}))
	b.consumer.Handle("order", "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		_, err := tx.Exec(ctx, `INSERT INTO effects (event) VALUES ($1::text)`, fmt.Sprint(e.Aggregate.ID, e.Version))
		return err
	})
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	b.consumer.AddTo(router, "idle", inordertest.NewBroker())
	done := make(chan error, 1)
	go func() { done <- router.Run(f.Context()) }()
	f.Cleanup(func() { equal(f, "the router's error", nil, <-done) })
	testharness.Eventually(f, "the consumer to report", func() bool {
		c, err := b.Consumer(f.Context(), "billing")
		return err == nil && len(c.Topics) == 1
	})
	b.stageTopic()
	return b
}

// deliver hands over those events of an aggregate, as the relay sent them.
func (b *billing) deliver(id string, versions ...int64) {
	b.Helper()
	for _, r := range b.producer.broker.of(id) {
		if slices.Contains(versions, r.Event.Version) {
			if err := b.consumer.Apply(b.Context(), *r.Event); err != nil && !errors.Is(err, consumer.ErrParked) {
				b.Fatal(err)
			}
		}
	}
}

// verify wants the differences, each as "verdict id from-through", in any order.
func (b *billing) verify(repair bool, want ...string) admin.Verified {
	b.Helper()
	v := must(b.Verify(b.Context(), admin.Verification{Producer: b.producer.Admin, Consumer: "billing", Repair: repair, Patience: time.Millisecond}))
	var got []string
	for _, d := range v.Differences {
		got = append(got, fmt.Sprintf("%s %s %d-%d", d.Verdict, d.AggregateID, d.From, d.Through))
	}
	equal(b.fixture, "differences", slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	return v
}

// awaitEffects waits until no event is due, and wants the effects in order for each aggregate.
func (b *billing) awaitEffects(want string) {
	b.Helper()
	var got string
	testharness.Eventually(b, "effects "+want, func() (settled bool) {
		return b.db.Pool.QueryRow(b.Context(), `SELECT NOT EXISTS (SELECT FROM parked WHERE next_try IS NOT NULL),
			coalesce(string_agg(event, ' ' ORDER BY left(event, 1), n), '') FROM effects`).Scan(&settled, &got) == nil && settled
	})
	equal(b.fixture, "effects", want, got)
}

// publish has a relay send all that it can, and stops it.
func (f *fixture) publish() {
	stop := f.relay(nil)
	f.awaitDrained()
	stop()
}

const lossSQL = `INSERT INTO consumer_losses VALUES ('billing', 'order', 0, 'expired', 0, 9)`

func TestVerifyFindsLastEventsThatNoGapShowsAndRepairsThem(t *testing.T) {
	f := setUp(t)
	for _, id := range []string{"a", "b", "c", "d"} {
		f.append(id, 1, 2, 3)
	}
	f.exec(`SELECT append('invoice', 'unread', 'Sent', '')`)
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	b.deliver("a", 1, 2, 3)
	b.deliver("b", 1)
	b.deliver("d", 2)
	b.exec(lossSQL)

	found := b.verify(false, "missing b 2-3", "missing c 1-3", "missing d 1-1", "parked d 2-2", "missing d 3-3")
	equal(f, "aggregates, amiss and losses cleared", []int64{4, 7, 0}, []int64{found.Aggregates, found.Amiss, int64(found.LossesCleared)})
	sent := len(f.broker.sent)
	repaired := b.verify(true, "repaired b 2-3", "repaired c 1-3", "repaired d 1-1", "parked d 2-2", "repaired d 3-3")
	equal(f, "whole, with the loss cleared", true, repaired.Whole && repaired.LossesCleared == 1)
	b.awaitEffects("a1 a2 a3 b1 b2 b3 c1 c2 c3 d1 d2 d3")
	b.verify(false)
	equal(f, "records sent to other readers", sent, len(f.broker.sent))
	equal(f, "healthy", true, b.status().Healthy)
	log := must(b.Audit(t.Context(), 0))
	equal(f, "audit", "clear verified loss, repair consumer true", fmt.Sprint(log[0].Action, ", ", log[1].Action, " ", log[1].Done))

	b.deliver("b", 2, 3)
	b.awaitEffects("a1 a2 a3 b1 b2 b3 c1 c2 c3 d1 d2 d3")
}

func TestVerifyIsUndecidedUntilPositionsPassEndsThatWereReadAfterIt(t *testing.T) {
	f := setUp(t)
	f.append("a", 1)
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	b.exec(lossSQL)
	for _, doubt := range []string{
		`end_read_at = now()`, // It has read all that it knows of, which is old news.
		`end_read_at = now() + interval '1 day', end_offset = 6`,
		`next_offset = NULL, end_offset = NULL`,
	} {
		b.exec(`UPDATE consumer_positions SET ` + doubt + ` WHERE partition = 1`)
		v := b.verify(true, "undecided a 1-1")
		equal(f, doubt, true, !v.Whole && v.Amiss == 0 && v.LossesCleared == 0)
	}
	b.exec(`UPDATE consumer_positions SET next_offset = 6, end_offset = 6`)
	b.verify(false, "missing a 1-1")

	b.exec(`UPDATE consumer_topics SET positioned = false`)
	b.verify(false, "undecided a 1-1")
	b.verify(true, "repaired a 1-1")
	b.awaitEffects("a1")
}

func TestVerifyTellsSweptVersionsFromSeededAndSkippedOnes(t *testing.T) {
	f := setUp(t)
	must(f.Seed(t.Context(), admin.Seeding{Query: `VALUES ('order', 'e', 40), ('order', 'u', 7)`}))
	f.append("e", 41)
	f.append("w", 1, 2, 3)
	f.append("k", 1)
	f.exec(appendSQL, "k", []byte("poison"), 2)
	f.append("m", 2)
	stop := f.relay(nil)
	must(f.Skip(t.Context(), f.awaitHold(cursor.DeadLetter), ""))
	must(f.Skip(t.Context(), f.awaitHold(cursor.Gap), ""))
	f.awaitDrained()
	stop()
	f.exec(`DELETE FROM events WHERE aggregate_id = 'w' AND version < 3`)
	b := f.billing(consumer.FromVersionOne)
	b.deliver("k", 1)
	b.deliver("e", 41)
	b.exec(lossSQL)

	v := b.verify(true, "seeded e 1-40", "parked e 41-41", "seeded u 1-7", "skipped k 2-2", "skipped m 1-1", "repaired m 2-2", "swept w 1-2", "repaired w 3-3")
	equal(f, "amiss and losses cleared", []int64{2, 0}, []int64{v.Amiss, int64(v.LossesCleared)})
	equal(f, "says so", true, strings.Contains(v.Findings[0].What, "the outbox has swept them"))
	b.awaitEffects("k1 m2")

	gap := must(b.Parked(t.Context(), admin.ParkedFilter{AggregateID: "w"}))[0]
	equal(f, "skip", nil, b.SkipParked(t.Context(), gap, ""))
	b.awaitEffects("k1 m2 w3")
	equal(f, "whole", true, b.verify(true, "seeded e 1-40", "parked e 41-41", "seeded u 1-7").Whole)
}

func TestRepairNeverSendsAMailerWhatCameBeforeItsStart(t *testing.T) {
	for name, start := range map[string]consumer.Start{"now": consumer.FromNow, "first seen": consumer.FromFirstSeen} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			for _, id := range []string{"a", "b", "c", "d"} {
				f.append(id, 1, 2)
			}
			f.publish()
			f.exec(`DELETE FROM events WHERE aggregate_id = 'd'`)
			b := f.billing(start)
			f.append("b", 3, 4)
			f.append("c", 3, 4)
			f.append("d", 3)
			f.publish()
			b.deliver("b", 3)

			b.verify(true, "before_start a 1-2", "before_start b 1-2", "repaired b 4-4",
				"before_start c 1-2", "repaired c 3-4", "before_start d 1-2", "repaired d 3-3")
			b.awaitEffects("b3 b4 c3 c4 d3")
			b.verify(false, "before_start a 1-2", "before_start b 1-2", "before_start c 1-2", "before_start d 1-2")
		})
	}
}

func TestVerifyReportsAnEventThatALateStartPassedOver(t *testing.T) {
	f := setUp(t)
	f.append("a", 1)
	b := f.billing(consumer.FromNow)
	f.append("a", 2, 3)
	f.publish()
	b.deliver("a", 3)
	equal(f, "amiss", 1, b.verify(true, "before_start a 1-1", "overtaken a 2-2").Amiss)
}

func TestVerifyComparesIDsAndSparesAConsumerThatIsMerelyAhead(t *testing.T) {
	f := setUp(t)
	for _, id := range []string{"a", "b", "c", "d"} {
		f.append(id, 1, 2)
	}
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	for _, id := range []string{"a", "b", "c", "d"} {
		b.deliver(id, 1, 2)
	}
	// The relay has yet to save a's cursor. The others are as after a restore.
	f.exec(`UPDATE cursors c SET next_version = 2, last_id = (SELECT id FROM events WHERE aggregate_id = c.aggregate_id AND version = 1);
		DELETE FROM events WHERE aggregate_id IN ('b', 'c') AND version = 2 OR aggregate_id = 'd';
		DELETE FROM cursors WHERE aggregate_id = 'd';
		UPDATE cursors SET next_version = 3, last_id = 'another' WHERE aggregate_id = 'c'`)
	b.verify(true, "diverged b 2-2", "diverged c 2-2", "diverged d 2-2")
}

func TestVerifyDoesNotTakeOneProducerForAnother(t *testing.T) {
	f := setUp(t)
	other := open(t)
	b := f.billing(consumer.FromVersionOne)
	verification := admin.Verification{Producer: other.Admin, Consumer: "billing", Repair: true}
	_, err := b.Verify(t.Context(), verification)
	equal(f, "an empty producer is refused", true, err != nil && strings.Contains(err.Error(), "reads nothing that this producer has"))

	f.append("a", 1)
	other.append("z", 1)
	f.publish()
	other.publish()
	b.deliver("a", 1)
	_, err = b.Verify(t.Context(), verification)
	equal(f, "a stranger's events are refused", true, err != nil && strings.Contains(err.Error(), "only from other outboxes"))

	equal(f, "apply", nil, b.consumer.Apply(t.Context(), *other.broker.of("z")[0].Event))
	b.exec(lossSQL)
	v := b.verify(false)
	equal(f, "a loss that may be the other's stays", true, v.Whole && v.LossesCleared == 0 && len(v.Findings) == 1)
}

func TestRepairRebuildsMoreThanABatchAfterAReset(t *testing.T) {
	f := setUp(t)
	f.load(2100)
	f.publish()
	b := &billing{fixture: open(t), producer: f}
	b.stageReading()
	b.exec(`UPDATE consumer_topics SET positioned = false; DELETE FROM consumer_replicas`)
	equal(f, "reset", nil, b.ResetConsumer(t.Context(), "billing", admin.Reset{}))
	equal(f, "problems", []string{"consumer_absent", "consumer_missed"}, codes(b.status().Problems))

	var progress int64
	v := must(b.Verify(t.Context(), admin.Verification{
		Producer: f.Admin, Consumer: "billing", Repair: true, Limit: 3, Patience: time.Millisecond, Progress: func(n int64) { progress = n },
	}))
	equal(f, "repaired, listed, progress and parked", []int64{2100, 3, 2000, 2100},
		[]int64{v.Versions[admin.Repaired], int64(len(v.Differences)), progress, b.status().Consumers[0].Parked})
	equal(f, "losses cleared", 1, v.LossesCleared)
}
