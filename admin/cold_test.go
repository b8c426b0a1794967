package admin_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/cold"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
)

// setUpCold publishes a1 to a4, of which a2 is a marker, and b1 to b30, and moves them. Then it
// publishes a5, which stays hot. It has a server of its own, since any open snapshot holds moves back.
func setUpCold(t *testing.T) *fixture {
	t.Parallel()
	f := openOn(t, inordertest.NewDBAt(t, testharness.Postgres(t, localpg.Options{}).URL()))
	f.append("a", 1, 3, 4)
	f.exec(`SELECT append('order', 'b', 'Changed', 'payload', headers => '{"k": "v"}') FROM generate_series(1, 30)`)
	stop := f.relay(nil)
	must(f.Skip(t.Context(), f.awaitHold(cursor.Gap), ""))
	f.awaitDrained()
	stop()
	var moved int64
	testharness.Eventually(t, "every event to move", func() bool {
		moved += must(cold.Move(t.Context(), pg.DB{Pool: f.db.Pool, Schema: pg.Schema(f.db.Schema)}))
		return moved == 34
	})
	f.append("a", 5)
	f.publish()
	return f
}

// readable is an [admin.Broker] that can only be read.
type readable struct {
	admin.Broker
	*broker
}

func (r readable) Read(_ context.Context, _ string, visit func(outbox.Event)) error {
	for _, record := range r.sent {
		visit(*record.Event)
	}
	return nil
}

func TestColdEventsAreInspectedRepublishedAndReconciled(t *testing.T) {
	f := setUpCold(t)
	all := f.republish(admin.Selection{})
	for _, id := range []string{"a", "b"} {
		equal(f, "all of "+id, f.broker.of(id), all.of(id))
		equal(f, "only "+id, f.broker.of(id)[2:], f.republish(admin.Selection{AggregateType: "order", AggregateID: id, FromVersion: 3}).sent)
	}

	inspect := func(id string) (story []string) {
		for _, e := range must(f.Inspect(t.Context(), outbox.Aggregate{Type: "order", ID: id})).Events {
			story = append(story, fmt.Sprint(e.Version, e.Bytes, e.Published, e.Skipped))
		}
		return story
	}
	f.append("a", 7)
	equal(f, "a", []string{"1 7 true false", "2 0 true true", "3 7 true false", "4 7 true false", "5 7 true false", "7 7 false false"}, inspect("a"))
	b := inspect("b")
	equal(f, "the ends of b", []string{"11 17 true false", "30 17 true false"}, []string{b[0], b[len(b)-1]})

	topic := &broker{sent: append(f.broker.of("a")[1:], f.broker.of("b")...)}
	f.exec(`UPDATE cursors SET next_version = 29 WHERE aggregate_id = 'b'`)
	r := must(f.Reconcile(t.Context(), admin.Reconciliation{Broker: readable{broker: topic}}))
	equal(f, "events, rewound, published, absent", []int64{36, 2, 35, 1}, []int64{r.Events, r.Rewound, r.Published, r.Absent})
	equal(f, "findings", []string{"rewound", "absent"}, codes(r.Findings))
}

func TestVerifyRepairsFromColdEvents(t *testing.T) {
	f := setUpCold(t)
	b := f.billing(consumer.FromVersionOne)
	b.deliver("a", 1, 2)
	for version := range int64(29) {
		b.deliver("b", version+1)
	}
	b.verify(true, "repaired a 3-5", "repaired b 30-30")
	want := "a1 a3 a4 a5"
	for version := range 30 {
		want += fmt.Sprint(" b", version+1)
	}
	b.awaitEffects(want)
	b.verify(false)
}
