package admin_test

import (
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
)

// accept repairs, gives up at most so many versions, and wants the numbers of those that were given up and that stay amiss.
func (b *billing) accept(most, accepted, amiss int64) admin.Verified {
	b.Helper()
	v := must(b.Verify(b.Context(), admin.Verification{
		Producer: b.producer.Admin, Consumer: "billing", Repair: true, Accept: most, Note: "why", Patience: time.Millisecond,
	}))
	equal(b.fixture, "accepted and amiss", []int64{accepted, amiss}, []int64{v.Versions[admin.Accepted], v.Amiss})
	return v
}

func TestAcceptingSweptVersionsFreesLaterOnesAndPassesNoOther(t *testing.T) {
	f := setUp(t)
	for _, id := range []string{"a", "b", "c", "d"} {
		f.append(id, 1, 2, 3)
	}
	f.publish()
	f.exec(`DELETE FROM events WHERE aggregate_id IN ('a', 'd') OR version < 3`)
	b := f.billing(consumer.FromVersionOne)
	b.deliver("a", 1)
	b.deliver("b", 3)
	b.deliver("d", 2)
	b.exec(lossSQL)

	b.accept(2, 2, 6)    // No more than was consented to.
	b.awaitEffects("a1") // The consumer judges what was fetched. A cursor that changes meanwhile is not accepted.
	b.accept(6, 5, 1)    // Version 2 of d is yet to be applied.
	b.awaitEffects("a1 b3 c3 d2")
	equal(f, "losses cleared", 1, b.accept(1, 1, 0).LossesCleared)
	entry := must(b.Audit(t.Context(), 0))[1]
	equal(f, "audit", "order/d: consumer billing, swept, versions 3 to 3 (why)", entry.Subject+": "+entry.Detail+" ("+entry.Note+")")

	f.append("a", 4)
	f.publish()
	b.deliver("a", 4)
	b.awaitEffects("a1 a4 b3 c3 d2")
	b.verify(false)
}

func TestAcceptingADivergedAggregateGoesOnFromTheProducersHistory(t *testing.T) {
	f := setUp(t)
	for _, id := range []string{"a", "b", "c"} {
		f.append(id, 1, 2)
	}
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	for _, id := range []string{"a", "b", "c"} {
		b.deliver(id, 1, 2)
	}
	// The producer is restored to version 1. The consumer has c from another.
	f.exec(`UPDATE cursors c SET next_version = 2, last_id = (SELECT id FROM events WHERE aggregate_id = c.aggregate_id AND version = 1);
		DELETE FROM events WHERE version = 2`)
	b.exec(`UPDATE consumer_cursors SET outbox = 'another' WHERE aggregate_id = 'c'`)
	lost := f.broker.of("a")[1].Event
	f.broker.sent = nil
	f.append("b", 2)
	f.publish()
	b.deliver("b", 2)

	b.accept(3, 1, 2)
	b.verify(false, "diverged b 2-2", "diverged c 2-2")
	equal(f, "the error for a lost event that comes again", nil, b.consumer.Apply(t.Context(), *lost))
	b.awaitEffects("a1 a2 b1 b2 c1 c2")
	f.append("a", 2)
	f.publish()
	b.deliver("a", 2)
	b.awaitEffects("a1 a2 a2 b1 b2 c1 c2")
}

func TestAcceptingADivergedAggregateHidesNoneOfItsLaterVersions(t *testing.T) {
	for name, tc := range map[string]struct {
		sweep  string
		repair bool
		want   map[admin.Verdict]int64
	}{
		"missing":  {"false", false, map[admin.Verdict]int64{admin.Accepted: 1, admin.Missing: 1}},
		"repaired": {"false", true, map[admin.Verdict]int64{admin.Accepted: 1, admin.Repaired: 1}},
		"swept":    {"version = 2", true, map[admin.Verdict]int64{admin.Accepted: 1, admin.Swept: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			b := f.fork("a")
			f.exec(`DELETE FROM events WHERE ` + tc.sweep)
			b.exec(lossSQL)
			v := must(b.Verify(t.Context(), admin.Verification{
				Producer: f.Admin, Consumer: "billing", Repair: tc.repair, Accept: 2, Patience: time.Millisecond,
			}))
			equal(f, "versions", tc.want, v.Versions)
			whole := tc.want[admin.Repaired] > 0
			equal(f, "whole, and the loss cleared", []bool{whole, whole}, []bool{v.Whole, v.LossesCleared > 0})
			if whole {
				b.awaitEffects("a1 a2")
			}
		})
	}
}

func TestOvertakenVersionsCanBeAccepted(t *testing.T) {
	f := setUp(t)
	f.append("a", 1)
	b := f.billing(consumer.FromNow)
	f.append("a", 2, 3)
	f.publish()
	b.deliver("a", 3)
	b.accept(1, 1, 0)
	b.verify(false, "before_start a 1-1")
	b.awaitEffects("a3")
}
