package consumer_test

import (
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// release returns a replica that handles the given event types of orders.
func (f *fixture) release(eventTypes ...string) *consumer.Consumer {
	c := f.consumer(nil)
	for _, eventType := range eventTypes {
		c.Handle("order", eventType, record)
	}
	return c
}

func refund(id string, version int64) outbox.Event {
	e := event(id, version)
	e.Type = "Refunded"
	return e
}

func (f *fixture) count(query string) (n int) {
	f.t.Helper()
	f.must(f.Pool.QueryRow(ctx, `SELECT count(*) FROM `+query).Scan(&n))
	return n
}

func (f *fixture) awaitCount(query string, want int) {
	f.t.Helper()
	testharness.Eventually(f.t, query, func() bool { return f.count(query) == want })
}

func TestOldReplicaLeavesANewHandlersEventsToTheNewOne(t *testing.T) {
	f := setUp(t)
	replicas := []*feed{f.feed(f.release("Changed")), f.feed(f.release("Changed", "Refunded"))}
	var sent []*message.Message
	for i, first := range firsts("a", 100) {
		id := first.Aggregate.ID
		sent = append(sent, replicas[i%2].send(first, refund(id, 2), event(id, 3))...)
	}
	awaitAcks(t, sent...)
	f.awaitCount("effects", 300)
	f.wantEffects("a0-", ids("a0-", 3)...)
	f.wantParked()
}

func TestAfterARollbackEventsWaitUntilTheirTypeIsGivenUp(t *testing.T) {
	f := setUp(t)
	f.feed(f.release("Changed", "Refunded")).stop()
	older := f.feed(f.release("Changed"))
	older.deliver(refund("a", 1), event("a", 2), event("b", 1))
	f.wantParked("a1 unhandled", "a2 gap")
	f.wantEffects("b", "b1")
	older.stop()

	c := f.release("Changed")
	c.Ignore("order", "Refunded")
	f.feed(c)
	equal(t, "types given up while a replica may still handle them", 0, f.count(`consumer_types WHERE state = 'ignored'`))
	f.exec(`UPDATE consumer_types SET handled_at = handled_at - interval '1 hour'`)
	f.awaitEffects("a", "a2")
	f.wantParked()
}

func TestIgnoringTheRestGivesUpNoTypeThatHadAHandler(t *testing.T) {
	f := setUp(t)
	f.feed(f.release("Changed", "Refunded")).stop()
	f.exec(`UPDATE consumer_types SET handled_at = handled_at - interval '1 hour'`)
	mistyped := f.release("Changed", "Refnuded")
	mistyped.Ignore("order", "")
	shipped := event("b", 1)
	shipped.Type = "Shipped"
	in := f.feed(mistyped)
	in.deliver(refund("a", 1), shipped, event("b", 2))
	in.stop()
	f.wantParked("a1 unhandled")
	f.wantEffects("b", "b2")

	f.exec(`UPDATE consumer_types SET handled_at = handled_at - interval '1 hour'`)
	retired := f.consumer(nil)
	retired.Handle("invoice", "", record)
	retired.Ignore("order", "")
	f.feed(retired)
	f.awaitCount("parked", 0)
	f.wantEffects("a")
}

func TestMisspelledAggregateTypeKeepsItsEventsUntilTheCodeIsMended(t *testing.T) {
	f := setUp(t)
	misspelled := f.consumer(nil)
	misspelled.Handle("orders", "", record)
	in := f.feed(misspelled)
	in.deliver(event("a", 1), event("a", 2))
	f.wantParked("a1 unhandled", "a2 gap")
	in.stop()

	f.feed(f.consumer(record))
	f.awaitEffects("a", "a1", "a2")
}

func TestApplyParksWhatItCannotHandleForAProgramThatCan(t *testing.T) {
	f := setUp(t)
	misspelled := f.consumer(nil)
	misspelled.Handle("orders", "", record)
	f.apply(misspelled, event("a", 1), event("a", 2))
	f.apply(f.consumer(record), event("a", 3))
	f.wantEffects("a", ids("a", 3)...)
}

func TestIgnoredAndNeverHandledTypesPassAndAreCounted(t *testing.T) {
	f := setUp(t)
	c := f.release("Changed")
	c.Ignore("invoice", "")
	invoice := event("i", 1)
	invoice.Aggregate.Type = "invoice"
	in := f.feed(c)
	in.deliver(refund("a", 1), refund("a", 2), event("a", 3), invoice)
	in.stop()
	f.wantEffects("a", "a3")
	f.wantParked()
	equal(t, "types counted", 2, f.count(`consumer_types WHERE (event_type, passed) IN (('Refunded', 2), ('Changed', 1))`))
}

func TestConsumerWithNoHandlerDoesNotStart(t *testing.T) {
	f := setUp(t)
	for _, err := range []error{f.refusal(f.consumer(nil), &feed{}), f.consumer(nil).Apply(ctx, event("a", 1))} {
		if err == nil || !strings.Contains(err.Error(), "no handler") {
			t.Errorf("got %v", err)
		}
	}
}

func from(outboxID string, e outbox.Event) outbox.Event {
	e.Outbox, e.ID = outboxID, outboxID+e.ID
	if e.PreviousID != "" {
		e.PreviousID = outboxID + e.PreviousID
	}
	return e
}

func TestAnotherOutboxsEventIsAConflictNotADuplicate(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.apply(c, from("x", event("a", 1)), from("x", event("a", 2)), from("y", event("a", 1)), from("y", event("a", 3)))
	f.apply(c, from("x", event("a", 3)), from("x", event("a", 1)))
	f.wantEffects("a", "xa1", "xa2", "xa3")
	f.wantParked("ya1 conflict", "ya3 conflict")
}

func TestProducerThatMovedToAnotherOutboxCarriesOn(t *testing.T) {
	f := setUp(t)
	seeded := from("y", event("a", 3))
	seeded.PreviousID = ""
	f.apply(f.consumer(record), event("a", 1), from("x", func() outbox.Event { e := event("a", 2); e.PreviousID = ""; return e }()),
		seeded, from("y", event("a", 4)), from("x", event("a", 2)))
	f.wantEffects("a", "a1", "xa2", "ya3", "ya4")
	f.wantParked()
}

func TestEventTypeInAnotherSpellingIsKeptUntilTheCodeIsMended(t *testing.T) {
	for _, spelling := range []string{"changed", "Changed\r\n", `"Changed"`, "CHAN_GED"} {
		t.Run(spelling, func(t *testing.T) {
			f := setUp(t)
			in := f.feed(f.release(spelling))
			in.deliver(event("a", 1), refund("b", 1))
			f.wantParked("a1 unhandled")
			in.stop()

			f.feed(f.release("Changed"))
			f.awaitEffects("a", "a1")
		})
	}
}
