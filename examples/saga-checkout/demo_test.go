package main

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

func tradeAndPass(t *testing.T, opts options) (*demo, evidence) {
	t.Helper()
	d, err := openShop(t.Context(), openStage(t), opts)
	must(t, err)
	must(t, d.trade(t.Context()))
	must(t, d.report(t.Context()))
	e, err := d.gather(t.Context())
	must(t, err)
	return d, e
}

func failed(findings []stage.Finding) (subjects []string) {
	for _, f := range findings {
		if !f.OK {
			subjects = append(subjects, f.Subject)
		}
	}
	return subjects
}

func TestAuditFailsOnTamperedData(t *testing.T) {
	t.Parallel()
	d, honest := tradeAndPass(t, options{orders: 80, seed: 1})
	pool := d.shop.Pool
	if len(honest.published[shop.OrderType]) <= len(honest.journal) {
		t.Error("the kill caused no duplicate for the books to absorb")
	}

	expect := func(t *testing.T, e evidence, want ...string) {
		t.Helper()
		if diff := cmp.Diff(want, failed(e.audit(d.visits))); diff != "" {
			t.Errorf("failed findings (-want +got):\n%s", diff)
		}
	}
	const sold = `(SELECT min(id) FROM orders WHERE status = 'confirmed')`
	for _, c := range []struct{ name, table, sql, want string }{
		{"event not applied", "journal", `DELETE FROM journal WHERE version = 2 AND order_id = ` + sold, "consumer"},
		{"event applied twice", "journal", `INSERT INTO journal (order_id, version, event, revenue) VALUES (` + sold + `, 3, 'PaymentTaken', 0)`, "consumer"},
		{"events applied out of order", "journal", `UPDATE journal SET version = 3 - version WHERE version < 3 AND order_id = ` + sold, "consumer"},
		{"a cent too much booked", "journal", `UPDATE journal SET revenue = revenue + 1 WHERE version = 4 AND order_id = ` + sold, "money"},
		{"charged twice and refunded once", "charges", `INSERT INTO charges SELECT 'again', order_id, cents, true FROM charges WHERE order_id = ` + sold, "money"},
		{"sold for nothing", "charges", `UPDATE charges SET refunded = true WHERE order_id = ` + sold, "money"},
		{"charged for no order", "charges", `INSERT INTO charges VALUES ('stray', 'nobody', 1, false)`, "money"},
		{"reservation not released", "stock", `UPDATE stock SET available = available - 1, reserved = 1 WHERE sku = 'cup'`, "stock"},
		{"shipped twice", "stock", `UPDATE stock SET available = available - 1, shipped = shipped + 1 WHERE sku = 'cup'`, "stock"},
		{"order not confirmed", "orders", `UPDATE orders SET status = 'placed' WHERE id = ` + sold, "sagas"},
		{"saga stuck", "sagas", `UPDATE sagas SET status = 'stuck' WHERE id = (SELECT min(id) FROM sagas WHERE status = 'compensated')`, "sagas"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := pool.Exec(t.Context(), `CREATE TABLE honest AS TABLE `+c.table+`; `+c.sql)
			must(t, err)
			e, err := d.gather(t.Context())
			must(t, err)
			expect(t, e, c.want)
			_, err = pool.Exec(t.Context(), `DELETE FROM `+c.table+`; INSERT INTO `+c.table+` OVERRIDING SYSTEM VALUE TABLE honest; DROP TABLE honest`)
			must(t, err)
		})
	}

	// A topic cannot be edited, so these change what was read from it.
	for name, tamper := range map[string]func([]outbox.Event) []outbox.Event{
		"reply lost": func(events []outbox.Event) []outbox.Event {
			lost := events[0].ID
			return slices.DeleteFunc(events, func(e outbox.Event) bool { return e.ID == lost })
		},
		"replies reordered": func(events []outbox.Event) []outbox.Event { slices.Reverse(events); return events },
	} {
		t.Run(name, func(t *testing.T) {
			e := honest
			e.published = maps.Clone(e.published)
			e.published[d.shop.Replies()] = tamper(slices.Clone(e.published[d.shop.Replies()]))
			expect(t, e, "Kafka")
		})
	}

	t.Run("reply invented", func(t *testing.T) {
		must(t, d.report(t.Context()))
		event := honest.published[d.shop.Replies()][0]
		event.Version += 100
		record := &kgo.Record{Topic: d.shop.Topics()[d.shop.Replies()], Value: event.Payload,
			Headers: []kgo.RecordHeader{{Key: outbox.HeaderID, Value: []byte("invented")}}}
		for name, value := range event.Metadata() {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
		}
		client, err := kgo.NewClient(kgo.SeedBrokers(d.Kafka.Brokers()...))
		must(t, err)
		defer client.Close()
		must(t, client.ProduceSync(t.Context(), record).FirstErr())
		if err := d.report(t.Context()); !errors.Is(err, stage.ErrAuditFailed) {
			t.Errorf("report: %v, want %v", err, stage.ErrAuditFailed)
		}
	})
}

func TestCheckoutsEndBalancedWhileProcessesAreKilled(t *testing.T) {
	t.Parallel()
	d, e := tradeAndPass(t, options{chaos: true, orders: 120, seed: 1})
	for _, service := range []string{"relay", "orders", "warehouse"} {
		if d.cast.Kills()[service] == 0 {
			t.Errorf("no %s process was killed", service)
		}
	}
	causes := map[saga.Event]int{}
	for _, info := range e.sagas {
		causes[info.Cause.Event]++
	}
	for _, cause := range []saga.Event{saga.StepRefused, saga.StepTimedOut, ""} {
		if causes[cause] == 0 {
			t.Errorf("no checkout ended with the cause %q: %v", cause, causes)
		}
	}
}
