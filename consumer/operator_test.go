package consumer_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
)

func TestSkipReturnsWhatItDiscardsAndFreesTheRest(t *testing.T) {
	f := setUp(t)
	in := f.feed(f.consumerOn(f.Pool, noRetries, failing("a2", new(atomic.Bool), boom)))
	in.deliver(event("a", 1), event("a", 2), event("a", 4))

	if _, err := f.operator.Skip(ctx, "billing", order("a"), 5); !errors.Is(err, consumer.ErrNotFound) {
		t.Fatalf("skipping past everything parked gave %v", err)
	}
	f.wantParked("a2 failed", "a4 gap")

	discarded, err := f.operator.Skip(ctx, "billing", order("a"), 3)
	f.must(err)
	equal(t, "discarded", 1, len(discarded))
	equal(t, "discarded event", event("a", 2), discarded[0].Event)
	f.awaitEffects("a", "a1", "a4")
	in.deliver(event("a", 2), event("a", 3))
	f.wantEffects("a", "a1", "a4")
	f.wantParked()
}

func TestParkedEventsAreCountedAndPaged(t *testing.T) {
	f := setUp(t)
	for _, name := range []string{"billing", "shipping"} {
		c := f.consumerOn(f.Pool, consumer.Config{Name: name}, failing("a1", new(atomic.Bool), boom))
		for _, e := range []outbox.Event{event("a", 2), event("a", 1), event("b", 3)} {
			_ = c.Apply(ctx, e)
		}
	}
	counts, err := f.operator.Counts(ctx)
	f.must(err)
	for i := range counts {
		counts[i].Oldest = time.Time{}
	}
	equal(t, "counts", []consumer.Count{{Consumer: "billing", Gap: 2, Failed: 1}, {Consumer: "shipping", Gap: 2, Failed: 1}}, counts)

	for want, query := range map[string]consumer.ParkedQuery{
		"ba1 ba2 bb3 sa1 sa2 sb3": {},
		"ba1 ba2 bb3":             {Consumer: "billing"},
		"sa1 sa2":                 {Consumer: "shipping", Aggregate: order("a")},
		"ba1 sa1":                 {Cause: consumer.Failed},
	} {
		var got []string
		for query.Limit = 1; ; {
			page, err := f.operator.Parked(ctx, query)
			f.must(err)
			if len(page) == 0 {
				break
			}
			query.After = page[0]
			got = append(got, page[0].Consumer[:1]+page[0].Event.ID)
			equal(t, "expected version", 1, page[0].Expected)
		}
		equal(t, "pages", want, strings.Join(got, " "))
	}
}

func (f *fixture) setAside() []consumer.SetAside {
	records, err := f.operator.SetAside(ctx, consumer.SetAsideQuery{Consumer: "billing"})
	f.must(err)
	return records
}

func TestRecordsThatAreNoEventsAreSetAside(t *testing.T) {
	f := setUp(t)
	in := f.feed(f.consumer(record))
	first := event("a", 1)
	bare, null := message.NewMessage("\xff", []byte{0}), first.Message()
	null.Payload = nil
	records := []*message.Message{bare, null}
	for _, version := range []string{"abc", "0", "-1"} {
		msg := first.Message()
		msg.Metadata[outbox.HeaderVersion] = version
		records = append(records, msg)
	}
	oversized := first.Message()
	oversized.UUID = strings.Repeat("x", 256)
	records = append(records, oversized)
	for _, msg := range append(records, bare.Copy()) {
		in.messages <- msg
		awaitAcks(t, msg)
	}

	aside := f.setAside()
	equal(t, "records set aside", len(records), len(aside))
	for i, reason := range []string{"is missing", "null", `"abc"`, `"0"`, `"-1"`, "too long"} {
		if !aside[i].Message.Equals(records[i]) || !strings.Contains(aside[i].Reason, reason) {
			t.Errorf("record %d came back as %+v", i, aside[i])
		}
	}
	equal(t, "times", 2, aside[0].Times)
	equal(t, "null value kept", true, aside[1].Message.Payload == nil)
	in.deliver(first)
	f.wantEffects("a", "a1")

	gone, err := f.operator.Discard(ctx, aside[0].ID)
	f.must(err)
	equal(t, "discarded", "\xff", gone.Message.UUID)
	page, err := f.operator.SetAside(ctx, consumer.SetAsideQuery{AfterID: aside[1].ID, Limit: 1})
	f.must(err)
	equal(t, "page", []int64{1, aside[2].ID}, []int64{int64(len(page)), page[0].ID})
	counts, err := f.operator.Counts(ctx)
	f.must(err)
	equal(t, "count", 5, counts[0].SetAside)
}

func TestForeignHandlerGetsRecordsAndItsFailuresAreSetAside(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	c.HandleForeign(func(ctx context.Context, tx pgx.Tx, msg *message.Message) error {
		if err := record(ctx, tx, outbox.Event{Aggregate: order("foreign"), ID: msg.UUID}); err != nil || msg.UUID == "good" {
			return err
		}
		return errBoom
	})
	in := f.feed(c)
	for _, uuid := range []string{"bad", "good"} {
		msg := message.NewMessage(uuid, nil)
		in.messages <- msg
		awaitAcks(t, msg)
	}
	f.wantEffects("foreign", "good")
	if aside := f.setAside(); len(aside) != 1 || aside[0].Message.UUID != "bad" || aside[0].Reason != "boom" {
		t.Fatalf("set aside: %+v", aside)
	}
}
