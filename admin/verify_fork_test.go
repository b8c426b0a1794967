package admin_test

import (
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
)

// loseHistory restores the producer to before its first event.
func (f *fixture) loseHistory() {
	f.exec(`DELETE FROM events; DELETE FROM cursors`)
	f.broker.sent = nil
}

// parkLostHistory leaves a consumer with the versions parked, for want of version 1. The producer then loses them all.
func (f *fixture) parkLostHistory(id string, versions ...int64) *billing {
	b := f.billing(consumer.FromVersionOne)
	f.append(id, 1)
	f.append(id, versions...)
	f.publish()
	b.deliver(id, versions...)
	f.loseHistory()
	return b
}

// fork leaves a consumer with version 1 of each aggregate. The producer is then restored to before
// that, and publishes versions 1 and 2 of another history, which the consumer misses.
func (f *fixture) fork(ids ...string) *billing {
	b := f.billing(consumer.FromVersionOne)
	for _, id := range ids {
		f.append(id, 1)
	}
	f.publish()
	for _, id := range ids {
		b.deliver(id, 1)
	}
	f.loseHistory()
	for _, id := range ids {
		f.append(id, 1, 2)
	}
	f.publish()
	return b
}

// forkAndSweep then sweeps version 1.
func (f *fixture) forkAndSweep(ids ...string) *billing {
	b := f.fork(ids...)
	f.exec(`DELETE FROM events WHERE version = 1`)
	return b
}

func TestVerifyNamesASweptVersionThatACopyHasCrossed(t *testing.T) {
	f := setUp(t)
	b := f.forkAndSweep("a", "b")
	republished := *f.broker.of("b")[1].Event
	republished.PreviousID = ""
	equal(f, "the error for the republished copy", nil, b.consumer.Apply(t.Context(), republished))

	b.verify(true, "repaired a 2-2", "uncompared a 1-1", "uncompared b 1-1")
	b.awaitEffects("a1 a2 b1 b2")
	f.append("a", 3)
	f.publish()
	b.deliver("a", 3)
	v := b.verify(false, "uncompared a 1-1", "uncompared b 1-1")
	equal(f, "whole, with a word on what to check", true, v.Whole && len(v.Findings) == 1 && v.Findings[0].Code == string(admin.Uncompared))
}

func TestRepairCrossesFromAnotherOutboxOnlyWhereThisOneWasSeeded(t *testing.T) {
	f := setUp(t)
	b := f.forkAndSweep("a", "b", "c")
	b.exec(`UPDATE consumer_cursors SET outbox = 'another' WHERE aggregate_id <> 'c'`)
	f.exec(`UPDATE cursors SET seeded = '[1,2)' WHERE aggregate_id = 'b'`)

	b.verify(true, "diverged a 1-1", "repaired b 2-2", "repaired c 2-2", "uncompared c 1-1")
	b.awaitEffects("a1 b1 b2 c1 c2")
	b.verify(false, "diverged a 1-1", "uncompared c 1-1")
}

func TestRepairDoesNotJoinAParkedEventOfALostHistoryToTheNewOne(t *testing.T) {
	f := setUp(t)
	b := f.billing(consumer.FromVersionOne)
	f.append("a", 1, 2)
	f.publish()
	b.deliver("a", 2)
	f.exec(`UPDATE cursors SET next_version = 2, last_id = (SELECT id FROM events WHERE version = 1); DELETE FROM events WHERE version = 2`)
	f.append("a", 2, 3)
	f.publish()

	b.verify(true, "repaired a 1-1", "parked a 2-2", "repaired a 3-3")
	b.awaitEffects("a1 a2")
	b.verify(false, "diverged a 2-2")
}

func TestVerifyNamesTheVersionBeforeASkipOrAResolvedForkUntilItIsAccepted(t *testing.T) {
	f := setUp(t)
	b := f.fork("resolved", "skipped")
	f.append("skipped", 3)
	f.publish()
	b.deliver("resolved", 2)
	equal(f, "resolve", nil, b.ResolveFork(t.Context(), b.firstParked(), ""))
	b.awaitEffects("resolved1 resolved2 skipped1")
	b.deliver("skipped", 3)
	equal(f, "skip", nil, b.SkipParked(t.Context(), b.firstParked(), ""))
	b.awaitEffects("resolved1 resolved2 skipped1 skipped3")

	v := b.verify(false, "uncompared resolved 1-1", "uncompared skipped 1-1")
	equal(f, "amiss and unrepairable", []int64{0, 2}, []int64{v.Amiss, v.Unrepairable()})

	b.accept(1, 1, 0) // No more than was consented to.
	b.verify(false, "uncompared skipped 1-1")
	entry := must(b.Audit(t.Context(), 0))[0]
	equal(f, "audit", "order/resolved: consumer billing, uncompared, versions 1 to 1", entry.Subject+": "+entry.Detail)
	b.accept(1, 1, 0)
	f.append("skipped", 4)
	f.publish()
	b.deliver("skipped", 4)
	b.awaitEffects("resolved1 resolved2 skipped1 skipped3 skipped4")
	b.verify(false)
}

func TestSkipOfAnEventThatFollowedItsPredecessorLeavesNothingUncompared(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 2)
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	b.deliver("a", 1)
	b.exec(`ALTER TABLE effects ADD CHECK (false) NOT VALID`)
	b.deliver("a", 2)
	equal(f, "skip", nil, b.SkipParked(t.Context(), b.firstParked(), ""))

	b.verify(false)
}

func TestSkipOfALeftOverEventStillAwaitsItsVersion(t *testing.T) {
	f := setUp(t)
	b := f.parkLostHistory("a", 2)
	f.append("a", 1, 2)
	f.publish()
	b.deliver("a", 1)
	testharness.Eventually(t, "the lost version 2 is left over", func() bool { return b.firstParked().LeftOver })

	equal(f, "skip", nil, b.SkipParked(t.Context(), b.firstParked(), ""))
	b.verify(true, "repaired a 2-2")
	b.awaitEffects("a1 a2")
	b.verify(false)
}

func TestSkippingWhatIsLeftOverNeverAppliesTheRestOfTheLostHistory(t *testing.T) {
	f := setUp(t)
	b := f.parkLostHistory("a", 2, 3, 4)
	f.append("a", 1)
	f.publish()
	b.deliver("a", 1)
	testharness.Eventually(t, "the lost version 2 is left over", func() bool { return b.firstParked().LeftOver })

	for version := int64(2); version <= 4; version++ {
		first := b.firstParked()
		equal(f, "the first parked version", version, first.Version)
		equal(f, "whether it is left over", true, first.LeftOver)
		equal(f, "skip", nil, b.SkipParked(t.Context(), first, ""))
	}
	f.append("a", 2)
	f.publish()
	b.deliver("a", 2)
	b.awaitEffects("a1 a2")
	b.verify(false)
}

func TestAParkedEventOfALostHistoryDoesNotStandInForAMissingOne(t *testing.T) {
	f := setUp(t)
	b := f.parkLostHistory("a", 2)
	f.append("a", 1, 2)
	f.publish()

	b.verify(false, "missing a 1-2")
	b.verify(true, "repaired a 1-2")
	b.awaitEffects("a1 a2")
	equal(f, "whether the lost version 2 is left over", true, b.firstParked().LeftOver)
	b.verify(false)
}
