package inordertest_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

// publishAll sends 100 versions in turn, each until it is confirmed or has had its attempts.
func publishAll(t *testing.T, faults inordertest.Faults, attempts int) (inordertest.Report, []outbox.Event, int) {
	t.Helper()
	var h inordertest.History
	broker, failures := inordertest.NewBroker(), 0
	publisher := h.Watch(faults.Publisher(broker))
	for version := range int64(100) {
		e := event("a", version+1)
		h.Committed(e)
		for range attempts {
			err := publisher.Publish("order", e.Message())
			if !errors.Is(err, inordertest.ErrInjected) {
				check(t, err)
				break
			}
			failures++
		}
	}
	h.Published(broker.Events()...)
	report, _ := h.Check()
	return report, broker.Events(), failures
}

func TestPublisherFaultsCatchASenderThatDoesNotRetry(t *testing.T) {
	t.Parallel()
	type report = inordertest.Report
	for faults, shows := range map[inordertest.Faults]func(r report, failures int) bool{
		{}:               func(r report, n int) bool { return r == report{Committed: 100} && n == 0 },
		{Fail: 0.3}:      func(r report, n int) bool { return n > 0 && r.Lost == n },
		{LoseAck: 0.3}:   func(r report, n int) bool { return n > 0 && r.Lost == 0 && r.Overtaken > 0 },
		{Duplicate: 0.3}: func(r report, n int) bool { return n == 0 && r.Duplicated > 0 },
		{Reorder: 0.3}:   func(r report, n int) bool { return n > 0 && r.Reordered > 0 },
	} {
		if r, _, failures := publishAll(t, faults, 1); !shows(r, failures) {
			t.Errorf("%+v, no retries: %v, %d failures", faults, r, failures)
		}
		if r, _, _ := publishAll(t, faults, 100); r != (report{Committed: 100, Duplicated: r.Duplicated}) {
			t.Errorf("%+v, with retries: %v", faults, r)
		}
	}
}

func TestSeedDecidesTheFaults(t *testing.T) {
	t.Parallel()
	run := func(seed uint64) []outbox.Event {
		_, events, _ := publishAll(t, inordertest.Faults{Seed: seed, Fail: 0.2, LoseAck: 0.2, Reorder: 0.2}, 2)
		return events
	}
	if first := run(1); !cmp.Equal(first, run(1)) || cmp.Equal(first, run(2)) {
		t.Fatal("want the same events from the same seed, and others from another")
	}
}

func TestDelayIsBounded(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		publishAll(t, inordertest.Faults{MaxDelay: time.Second}, 1)
		if took := time.Since(start); took < 25*time.Second || took > 75*time.Second {
			t.Fatalf("100 delays of up to a second took %v", took)
		}
	})
}

func TestWatchCatchesTwoVersionsInOneBatch(t *testing.T) {
	t.Parallel()
	var h inordertest.History
	one, two, three := event("a", 1), event("a", 2), event("a", 3)
	sender, done := publish.SenderOf(h.Watch(inordertest.NewBroker())), make(chan error, 2)
	for _, batch := range [][]publish.Record{{{Event: &one}, {Event: &two}}, {{Event: &three}}} {
		sender.Send(t.Context(), batch, func(_ int, err error) { done <- err })
		for range batch {
			check(t, <-done)
		}
	}
	if report, _ := h.Check(); report.Overtaken != 1 {
		t.Fatalf("got %v, want only version 2 overtaken", report)
	}
}

// receiveAll returns the versions acked, of 100, until the subscriber goes quiet. It nacks version 7 twice.
func receiveAll(t *testing.T, wrap func(message.Subscriber) message.Subscriber) (acked []int64) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		broker := inordertest.NewBroker()
		subscriber := wrap(broker)
		defer subscriber.Close()
		messages, err := subscriber.Subscribe(t.Context(), "order")
		check(t, err)
		for version := range int64(100) {
			e := event("a", version+1)
			check(t, broker.Publish("order", e.Message()))
		}
		for nacks := 0; ; {
			select {
			case msg := <-messages:
				e, err := outbox.FromMessage(msg)
				check(t, err)
				if e.Version == 7 && nacks < 2 {
					nacks++
					msg.Nack()
					continue
				}
				acked = append(acked, e.Version)
				msg.Ack()
			case <-time.After(time.Minute):
				return
			}
		}
	})
	return acked
}

func TestSubscriberFaultsShowAndLoseNothing(t *testing.T) {
	t.Parallel()
	plain := receiveAll(t, func(s message.Subscriber) message.Subscriber { return s })
	if len(plain) != 100 || !slices.IsSorted(plain) {
		t.Fatalf("the broker alone delivered %v", plain)
	}
	for faults, want := range map[inordertest.Faults]struct{ repeats, reorders bool }{
		{}:               {},
		{Fail: 0.3}:      {reorders: true},
		{Reorder: 0.3}:   {reorders: true},
		{Reorder: 1}:     {reorders: true},
		{LoseAck: 0.3}:   {repeats: true, reorders: true},
		{Duplicate: 0.3}: {repeats: true, reorders: true},
	} {
		got := receiveAll(t, faults.Subscriber)
		if diff := cmp.Diff(plain, slices.Compact(slices.Sorted(slices.Values(got)))); diff != "" {
			t.Errorf("%+v lost messages:\n%s", faults, diff)
		}
		unnacked := slices.DeleteFunc(slices.Clone(got), func(version int64) bool { return version == 7 })
		if len(got) > 100 != want.repeats || slices.IsSorted(unnacked) == want.reorders {
			t.Errorf("%+v: want %+v, got %v", faults, want, got)
		}
	}
}
