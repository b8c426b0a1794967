package admin_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/publish"
)

func (f *fixture) republish(s admin.Selection) *broker {
	again := &broker{}
	result := must(f.Republish(f.Context(), publish.SenderOf(again), admin.Republication{Selection: s}))
	equal(f, "count", int64(len(again.sent)), result.Events)
	return again
}

func TestRepublishRepeatsExactlyWhatTheRelaySent(t *testing.T) {
	f := setUp(t)
	// More rows, and more bytes, than a page holds.
	f.exec(`SELECT append('order', 'hot', 'Changed', convert_to(repeat('x', 1500), 'UTF8')) FROM generate_series(1, 4500)`)
	f.load(300)
	f.append("a", 1, 3, 4)
	f.relay(map[string]string{"order": "orders"})
	must(f.Skip(t.Context(), f.awaitHold(cursor.Gap), ""))
	f.awaitDrained()
	f.append("a", 9) // It stays behind a gap.

	all := f.republish(admin.Selection{})
	equal(f, "events", 4500+300+4, len(all.sent))
	for _, id := range []string{"hot", "a", "17"} {
		equal(f, id, f.broker.of(id), all.of(id))
	}
	sent := f.broker.of("a")
	equal(f, "from a version", sent[2:], f.republish(admin.Selection{AggregateType: "order", AggregateID: "a", FromVersion: 3}).sent)
	equal(f, "a time range", sent[2:3], f.republish(admin.Selection{Since: sent[2].Event.CreatedAt, Until: sent[3].Event.CreatedAt}).sent)
	equal(f, "another type", 0, len(f.republish(admin.Selection{AggregateType: "invoice"}).sent))

	f.exec(`DELETE FROM events WHERE aggregate_id = 'a' AND version = 3`)
	equal(f, "previous id of one whose predecessor was swept", "",
		f.republish(admin.Selection{AggregateType: "order", AggregateID: "a"}).sent[2].Event.PreviousID)
}

func TestRepublishNeverPassesARefusedEvent(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 3)
	f.exec(appendSQL, "a", []byte("poison"), 2)
	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ('order', 'a', 4)`)
	_, err := f.Republish(t.Context(), publish.SenderOf(f.broker), admin.Republication{Topics: admin.Mapping{"order": "order"}})
	equal(f, "refused", true, errors.Is(err, publish.ErrRefused))
	equal(f, "sent", []string{"1 Changed"}, f.broker.story("a"))
}

func TestRepublishSaysWhatHasBeenSwept(t *testing.T) {
	f := setUp(t)
	must(f.Seed(t.Context(), admin.Seeding{Query: `VALUES ('order', 'a', 10)`}))
	f.append("a", 11, 12, 13)
	f.publish()
	f.exec(`DELETE FROM events WHERE version = 11`)
	for from, want := range map[int64]string{0: "2 1 false", 10: "2 2 true", 11: "2 1 true", 12: "2 0 false"} {
		r, err := f.Republish(t.Context(), publish.SenderOf(&broker{}),
			admin.Republication{Selection: admin.Selection{AggregateType: "order", AggregateID: "a", FromVersion: from}})
		equal(f, fmt.Sprint("sent, swept and refused from ", from), want, fmt.Sprint(r.Events, r.Swept, errors.Is(err, admin.ErrSwept)))
	}
}
