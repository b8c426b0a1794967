package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// start returns the time before which an aggregate's events are not owed, if there is one.
func (v *verifier) start(c store.Consumed) time.Time {
	switch {
	case v.was.StartAt != nil:
		return *v.was.StartAt
	case v.was.FirstSeen && c.Next == 0: // What the topic had dropped by then, it never meant to see.
		return v.was.CreatedAt
	}
	return time.Time{}
}

// settle judges an aggregate by its cursors alone, if they are enough.
func (v *verifier) settle(p store.Published, c store.Consumed) bool {
	allEarly := p.AdvancedAt.Before(v.start(c))
	switch {
	case c.Next == p.Next && !differ(c.LastID, p.LastID) && (c.First == 1 || allEarly || v.was.StartAt == nil):
		v.record(BeforeStart, p.Aggregate, store.Between(1, c.First-1))
	case c.Next == 0 && allEarly:
		v.record(BeforeStart, p.Aggregate, store.Between(1, p.Next-1))
	default:
		return false
	}
	return true
}

// differ reports whether two ids are both known, and not the same.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

// examine judges aggregates by what the consumer has parked and the outbox has retained.
func (v *verifier) examine(ctx context.Context, suspects []store.Published) error {
	if len(suspects) == 0 {
		return nil
	}
	consumed := make([]store.Consumed, len(suspects))
	if err := v.consumer.db.Run(ctx, store.ReadConsumed(v.Consumer, suspects, consumed)); err != nil {
		return err
	}
	// The outbox is read second, so it has every event that the consumer has applied.
	histories := make([]store.History, len(suspects))
	for i, c := range consumed {
		from := max(c.Next, 1)
		if c.First > 1 && v.was.StartAt != nil {
			from = 1
		}
		histories[i] = store.History{
			Aggregate: c.Aggregate, Interval: store.Interval{From: from, Through: suspects[i].Next - 1}, Probe: c.Next - 1, Start: v.start(c),
		}
	}
	if err := v.Producer.db.Run(ctx, store.ReadHistories(histories)); err != nil {
		return fmt.Errorf("the producer: %w", err)
	}
	for i, p := range suspects {
		if err := v.judge(ctx, p, consumed[i], histories[i]); err != nil {
			return err
		}
	}
	return v.repair.flush(ctx)
}

// hasDiverged reports whether the consumer's last event is known to be none of the producer's.
func (v *verifier) hasDiverged(p store.Published, c store.Consumed, h store.History) bool {
	if h.ProbeID != "" {
		return differ(c.LastID, h.ProbeID)
	}
	// A producer that has taken over from another has seeded that one's versions.
	stranger := differ(c.Outbox, v.policy.Outbox) && p.LastSeeded < c.Next-1 && c.Next < p.Next
	return stranger || c.Next == p.Next && differ(c.LastID, p.LastID) || c.Next > h.Next
}

// unlessSeeded returns a version, or none if it was seeded, and so had no event here to compare with.
func unlessSeeded(p store.Published, version int64) store.Versions {
	return store.Between(max(version, p.LastSeeded+1), version)
}

// judge gives each version that the consumer lacks its verdict.
func (v *verifier) judge(ctx context.Context, p store.Published, c store.Consumed, h store.History) error {
	record := func(verdict Verdict, versions store.Versions) { v.record(verdict, p.Aggregate, versions) }
	accept := v.accept
	if v.hasDiverged(p, c, h) {
		before := v.result.Versions[Accepted]
		if err := v.acceptDiverged(ctx, p, &c, h); err != nil || v.result.Versions[Accepted] == before {
			return err
		}
		accept = v.withhold // What else it lacks shows only now, so nobody has agreed to do without that.
	}
	early := store.Between(1, v.lastEarly(p, h))
	owed := slices.Clone(h.Retained)
	owed.Take(h.Markers)
	owed.Take(early)

	passed := store.Between(1, c.First-1)
	if overtaken, to := passed.Take(owed), c; len(overtaken) > 0 {
		to.First = overtaken[0].From
		if err := accept(ctx, Overtaken, overtaken, &c, to); err != nil {
			return err
		}
	}
	record(BeforeStart, passed)

	lacking := store.Between(max(c.Next, 1), p.Next-1)
	waiting := lacking.Take(c.Parked)
	record(Waiting, waiting)
	unparked := slices.Clone(lacking)
	missing := lacking.Take(owed)
	if c.Next == 0 && !h.Start.IsZero() { // Such a consumer begins wherever it first has reason to.
		unparked.Take(early)
	}
	h.Seeded.Take(h.Retained)
	unparked.Take(h.Seeded)
	record(NeverAppended, lacking.Take(h.Seeded))
	record(BeforeStart, lacking.Take(early))
	markers := lacking.Take(h.Markers)
	record(Skipped, markers)
	swept := lacking

	d, doubted := v.doubts[v.policy.Topics.Topic(p.Type)]
	// Without the markers, as of an erased aggregate, its next event would wait at a gap.
	fetches := len(missing) > 0 || len(markers) > 0 && len(swept) == 0
	switch {
	case v.Repair && fetches && (!doubted || d.lasting):
		record(Repaired, missing)
		if c.LastID != "" && h.ProbeID == "" && len(missing) > 0 && missing[0].From == c.Next {
			record(Uncompared, unlessSeeded(p, c.Next-1))
		}
		// What lies between goes too, or it would be a gap. It only moves the cursor.
		v.repair.add(c, h, unparked)
	case doubted:
		record(Undecided, missing)
	default:
		record(Missing, missing)
	}
	if doubted {
		record(Undecided, swept)
		return nil
	}
	first, to := passSwept(p, c, &swept, waiting, missing)
	err := accept(ctx, Swept, first, &c, to)
	record(Swept, swept)
	return err
}

// lastEarly returns the last version that was created before the consumer's start, or 0.
func (v *verifier) lastEarly(p store.Published, h store.History) int64 {
	// Whatever has been swept was created longer ago than the retention.
	sweptAreEarly := v.began.Sub(h.Start) < time.Duration(v.policy.Retention) && v.policy.Retention != Retention(store.Forever)
	switch {
	case h.Start.IsZero():
		return 0
	case p.AdvancedAt.Before(h.Start), sweptAreEarly && len(h.Retained) == 0:
		return p.Next - 1
	case sweptAreEarly:
		return max(h.LastEarly, h.Retained[0].From-1)
	}
	return h.LastEarly
}
