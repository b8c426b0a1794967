package outbox_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/inorder/inorder/internal/testharness/fuzztest"
	"github.com/inorder/inorder/outbox"
)

var paid = outbox.Event{
	Aggregate: outbox.Aggregate{Type: "order", ID: "42"}, Type: "PaymentTaken", Version: 2, ID: "e2", PreviousID: "e1",
	CreatedAt: time.Date(2030, 1, 2, 4, 4, 5, 600_000, time.FixedZone("", 3600)),
	Payload:   []byte{0, 255}, Headers: map[string]string{"tenant": "acme"},
}

func TestTheMessageFormIsFixed(t *testing.T) {
	t.Parallel()
	msg := paid.Message()
	want := message.Metadata{
		"aggregate_type": "order", "aggregate_id": "42", "aggregate_version": "2", "event_type": "PaymentTaken",
		"created_at": "2030-01-02T03:04:05.000600Z", "previous_id": "e1", "tenant": "acme",
	}
	if diff := cmp.Diff(want, msg.Metadata); diff != "" || msg.UUID != "e2" {
		t.Errorf("message %s has headers (-want +got):\n%s", msg.UUID, diff)
	}
	got, err := outbox.FromMessage(msg)
	if diff := cmp.Diff(paid, got); err != nil || diff != "" {
		t.Errorf("read back: %v (-want +got):\n%s", err, diff)
	}

	first := (&outbox.Event{}).Message()
	if _, has := first.Metadata[outbox.HeaderPreviousID]; has || first.Payload == nil {
		t.Errorf("a first, empty event has headers %v and payload %#v", first.Metadata, first.Payload)
	}
}

func TestAUsersHeaderCannotPoseAsTheOutbox(t *testing.T) {
	t.Parallel()
	for _, identity := range []string{"", "ours"} {
		event := paid
		event.Outbox, event.Headers = identity, map[string]string{outbox.HeaderOutbox: "theirs"}
		if got, err := outbox.FromMessage(event.Message()); err != nil || got.Outbox != identity || len(got.Headers) > 0 {
			t.Errorf("from %q: read back %+v, %v", identity, got, err)
		}
	}
}

func TestABadMessageNamesTheHeader(t *testing.T) {
	t.Parallel()
	for header, values := range map[string][]string{
		outbox.HeaderVersion:       {"", "abc", "0", "-1", "1.5", "9223372036854775807"},
		outbox.HeaderAggregateType: {"", strings.Repeat("a", 250)},
		outbox.HeaderAggregateID:   {"", "a\x00", "\xff", strings.Repeat("a", 1025)},
		outbox.HeaderEventType:     {"", strings.Repeat("a", 256)},
		outbox.HeaderPreviousID:    {strings.Repeat("a", 256)},
		outbox.HeaderOutbox:        {"\xff", strings.Repeat("a", 256)},
		outbox.HeaderID:            {"", strings.Repeat("a", 256)},
		outbox.HeaderCreatedAt:     {"", "yesterday"},
	} {
		for _, value := range values {
			msg := paid.Message()
			msg.Metadata[header] = value
			if header == outbox.HeaderID {
				msg.UUID = value
			}
			if _, err := outbox.FromMessage(msg); !errors.Is(err, outbox.ErrNotEvent) || !strings.Contains(err.Error(), header) {
				t.Errorf("%s of %.20q: %v", header, value, err)
			}
		}
	}
}

func FuzzFromMessage(f *testing.F) {
	f.Add("e2", "order", "42", "2", "PaymentTaken", "2030-01-02T03:04:05.000600Z", "tenant", "acme", []byte("{}"))
	f.Add("", "", "\x00", "-1", "", "0000-01-01T00:00:00+23:00", "previous_id", "\xff", []byte(nil))
	f.Add("e2", "order", "42", "+4611686018427387903", "Paid", "9999-12-31T23:59:59,9999999-00:00", "Content-Type", "a/b", []byte{0})
	f.Fuzz(func(t *testing.T, id, aggregateType, aggregateID, version, eventType, createdAt, name, value string, payload []byte) {
		msg := message.NewMessage(id, payload)
		msg.Metadata = message.Metadata{
			outbox.HeaderAggregateType: aggregateType, outbox.HeaderAggregateID: aggregateID, outbox.HeaderVersion: version,
			outbox.HeaderEventType: eventType, outbox.HeaderCreatedAt: createdAt, name: value,
		}
		var event outbox.Event
		var err error
		fuzztest.Bounded(t, len(id+aggregateType+aggregateID+version+eventType+createdAt+name+value), func() { event, err = outbox.FromMessage(msg) })
		if err != nil {
			if !errors.Is(err, outbox.ErrNotEvent) {
				t.Fatalf("unexpected kind of error: %v", err)
			}
			return
		}
		again, err := outbox.FromMessage(event.Message())
		if diff := cmp.Diff(event, again, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("an accepted event does not survive another trip: %v\n%s", err, diff)
		}
	})
}
