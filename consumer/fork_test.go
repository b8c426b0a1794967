package consumer_test

import (
	"errors"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// rewritten returns a version of order a as written after a restore to version 5.
// Its id is "a6'" for version 6, and its clock is off by shift.
func rewritten(version int64, shift time.Duration) outbox.Event {
	e := event("a", version)
	e.ID, e.CreatedAt = e.ID+"'", e.CreatedAt.Add(shift)
	if version > 6 {
		e.PreviousID += "'"
	}
	return e
}

func (f *fixture) applyThrough(c *consumer.Consumer, through int64) {
	for version := range through {
		f.apply(c, event("a", version+1))
	}
}

func TestForkIsParkedAndItsRepairDropsNothing(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.applyThrough(c, 8)
	in := f.feed(c)
	for version := int64(6); version <= 10; version++ {
		in.deliver(rewritten(version, time.Hour), rewritten(version, time.Hour))
	}
	f.wantEffects("a", ids("a", 8)...)
	f.wantParked("a6' fork", "a7' fork", "a8' fork", "a9' fork", "a10' gap")

	in.stop()
	from, err := f.operator.ResolveFork(ctx, "billing", order("a"))
	f.must(err)
	equal(t, "first forked version", 6, from)

	// The old history is still in the topic, and must not take effect again.
	in = f.feed(c)
	in.deliver(event("a", 6), event("a", 7), event("a", 8), rewritten(11, time.Hour))
	want := append(ids("a", 8), "a6'", "a7'", "a8'", "a9'", "a10'", "a11'")
	f.awaitEffects("a", want...)
	in.deliver(event("a", 8), rewritten(6, time.Hour))
	f.wantEffects("a", want...)
	f.wantParked()

	if _, err := f.operator.ResolveFork(ctx, "billing", order("a")); !errors.Is(err, consumer.ErrNotFound) {
		t.Fatalf("resolving it again gave %v", err)
	}
}

func TestOldHistoryIsADuplicateRightAfterTheRepair(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.applyThrough(c, 6)
	f.apply(c, rewritten(6, time.Hour))
	_, err := f.operator.ResolveFork(ctx, "billing", order("a"))
	f.must(err)
	f.apply(c, event("a", 6))
	f.wantEffects("a", append(ids("a", 6), "a6'")...)
	f.wantParked()
}

func TestSkippingOldHistoryDoesNotLeadBackIntoIt(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.applyThrough(c, 9)
	f.apply(c, rewritten(6, time.Hour))
	_, err := f.operator.ResolveFork(ctx, "billing", order("a"))
	f.must(err)
	f.apply(c, event("a", 8))
	f.wantParked("a8 gap")
	_, err = f.operator.Skip(ctx, "billing", order("a"), 8)
	f.must(err)
	f.apply(c, event("a", 9))
	f.wantEffects("a", append(ids("a", 9), "a6'")...)
}

func TestForkShowsEvenIfTheRestoredClockIsBehind(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.applyThrough(c, 6)
	f.apply(c, rewritten(6, -time.Hour), rewritten(7, -time.Hour))
	f.wantParked("a6' fork", "a7' fork")
	_, err := f.operator.ResolveFork(ctx, "billing", order("a"))
	f.must(err)
	f.apply(c, rewritten(8, -time.Hour))
	f.wantEffects("a", append(ids("a", 6), "a6'", "a7'", "a8'")...)
}

func TestParkedEventThatLosesItsVersionBecomesAFork(t *testing.T) {
	f := setUp(t)
	in := f.feed(f.consumer(record))
	in.deliver(rewritten(2, -time.Hour), event("a", 2), event("a", 3), event("a", 1))
	f.awaitEffects("a", ids("a", 3)...)
	testharness.Eventually(t, "the fork", func() bool { return f.parked()[0].Cause == consumer.Fork })
	f.wantParked("a2' fork")
}

func TestRepublishedCopyWithoutItsPreviousIDStaysAFork(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.applyThrough(c, 8)
	republished := rewritten(9, time.Hour)
	republished.PreviousID = "" // Its predecessor has been swept.
	f.feed(c).deliver(rewritten(9, time.Hour), republished)
	f.wantEffects("a", ids("a", 8)...)
	f.wantParked("a9' fork")
}

func TestAbsentPreviousIDIsNoFork(t *testing.T) {
	f := setUp(t)
	seeded := event("a", 2)
	seeded.PreviousID = ""
	f.apply(f.consumer(record), event("a", 1), seeded)
	f.wantEffects("a", "a1", "a2")
}

func TestForkThatOnlyRepeatsTheLostEventsCanBeSkipped(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.applyThrough(c, 7)
	f.apply(c, rewritten(6, time.Hour), rewritten(7, time.Hour), rewritten(8, time.Hour))
	discarded, err := f.operator.Skip(ctx, "billing", order("a"), 7)
	f.must(err)
	equal(t, "discarded", 2, len(discarded))
	_, err = f.operator.ResolveFork(ctx, "billing", order("a"))
	f.must(err)
	f.apply(c, rewritten(9, time.Hour), rewritten(6, time.Hour))
	f.wantEffects("a", append(ids("a", 7), "a8'", "a9'")...)
	f.wantParked()
}

func TestLateMarkerForAVersionThatWasNeverAppliedIsNoFork(t *testing.T) {
	f := setUp(t)
	// A missing version's marker is created when it is skipped, after its successors.
	marker := event("a", 11)
	marker.Type, marker.CreatedAt = outbox.Skipped, epoch.Add(time.Hour)
	f.apply(f.consumerOn(f.Pool, consumer.Config{Start: consumer.FromFirstSeen}, record), event("a", 12), marker)
	f.wantParked()
}

func TestSkippedVersionThatTurnsUpAfterAllIsNoFork(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.apply(c, event("a", 1), event("a", 3))
	_, err := f.operator.Skip(ctx, "billing", order("a"), 2)
	f.must(err)
	f.apply(c, event("a", 2))
	f.wantEffects("a", "a1", "a3")
	f.wantParked()
}

func TestForkRightAfterASkippedGapIsParkedWhole(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.applyThrough(c, 5)
	f.apply(c, event("a", 8))
	_, err := f.operator.Skip(ctx, "billing", order("a"), 7)
	f.must(err)
	// Were 8' applied unchecked, 6' would be older than what is applied, and pass for a duplicate.
	f.apply(c, rewritten(8, time.Hour), rewritten(6, time.Hour))
	f.wantEffects("a", append(ids("a", 5), "a8")...)
	f.wantParked("a6' fork", "a8' fork")
}
