package admin_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
)

// stageReading writes what a live replica of billing that is up to date would have reported.
func (f *fixture) stageReading() {
	f.exec(`
		INSERT INTO consumers (name) VALUES ('billing');
		INSERT INTO consumer_types VALUES ('billing', 'order', '', 'handled', now() - interval '1 hour')`)
	f.stageTopic()
}

func (f *fixture) stageTopic() {
	f.exec(`
		INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('billing', 'order', 'billing', true);
		INSERT INTO consumer_replicas (consumer, topic, id, expires_at) VALUES ('billing', 'order', 'one', now() + interval '1 day');
		INSERT INTO consumer_positions (consumer, topic, partition, next_offset, end_offset, end_read_at, read_through, retention)
		SELECT 'billing', 'order', p, 5, 5, now() + interval '1 day', now() + interval '1 day', '7 days' FROM generate_series(0, 1) p`)
}

func TestDatabaseThatOnlyConsumesNeedsNoRelay(t *testing.T) {
	f := setUp(t)
	f.stageReading()
	equal(f, "problems", nil, codes(f.status().Problems))
	equal(f, "doctor's findings", false, slices.Contains(codes(must(f.Doctor(t.Context(), admin.Checkup{}))), "no_relay"))
	f.append("a", 1)
	equal(f, "problems once it produces", []string{"no_relay"}, codes(f.status().Problems))
}

func TestStatusShowsEachTroubleOfAConsumer(t *testing.T) {
	f := setUp(t)
	const slowest = `UPDATE consumer_positions SET end_offset = 12, read_through = now() - interval `
	for _, c := range []struct{ sql, codes, says string }{
		{`DELETE FROM consumer_replicas`, "consumer_absent", "no replica on topic order"},
		{`UPDATE consumer_replicas SET expires_at = now() - interval '1 s'`, "consumer_absent", "no replica on topic order"},
		{`DELETE FROM consumer_topics; DELETE FROM consumer_types`, "consumer_absent", "since the schema was upgraded"},
		{`UPDATE consumer_replicas SET stalled_since = now() - interval '1 hour'`, "consumer_stalled", "for 1h0m"},
		{slowest + `'2 hours' WHERE partition = 1`, "consumer_behind", "with 7 records"},
		{slowest + `'4 days'`, "consumer_behind consumer_retention", "is 96h0m"},
		{slowest + `'4 days'; DELETE FROM consumer_replicas`, "consumer_absent consumer_retention", "no replica"},
		{slowest + `'4 days'; UPDATE consumer_topics SET positioned = false`, "", ""},
		{`INSERT INTO consumer_positions (consumer, topic, partition, saved_at) VALUES ('billing', 'order', 2, now() - interval '1 hour')`, "consumer_behind", "is 1h0m"},
		{`DELETE FROM consumer_positions; UPDATE consumer_replicas SET started_at = now() - interval '1 hour'`, "consumer_behind", "is 1h0m"},
		{`DELETE FROM consumer_positions; UPDATE consumer_replicas SET started_at = now() - interval '2 min'`, "consumer_behind", "the topic may not exist"},
		{`INSERT INTO consumer_losses SELECT 'billing', 'order', p, 'expired', 100, 600 FROM generate_series(0, 1) p`, "consumer_missed", "missed 1000 records"},
	} {
		f.exec(`DELETE FROM consumers`)
		f.stageReading()
		f.exec(c.sql)
		problems := f.status().Problems
		equal(f, c.sql, c.codes, strings.Join(codes(problems), " "))
		if c.says != "" && !strings.Contains(problems[0].What, c.says) {
			t.Errorf("after %s: %q does not say %q", c.sql, problems[0].What, c.says)
		}
	}
}

func TestLossIsAcceptedOnlyAsItWasListed(t *testing.T) {
	f := setUp(t)
	f.stageReading()
	const lose = `INSERT INTO consumer_losses VALUES ('billing', 'order', $1::integer, 'expired', 0, 9)`
	f.exec(lose, 0)
	listed := must(f.Consumer(t.Context(), "billing")).Losses
	f.exec(lose, 1)
	f.wantChanged(0, f.AcceptLosses(t.Context(), "billing", listed, ""))
	equal(f, "accept", nil, f.AcceptLosses(t.Context(), "billing", must(f.Consumer(t.Context(), "billing")).Losses, "old news"))
	equal(f, "healthy", true, f.status().Healthy)
	equal(f, "audit", "topic order, partitions [0 1], expired, 18 records", must(f.Audit(t.Context(), 0))[0].Detail)
}

func TestResetFromBeforeTheTopicsRetentionIsALoss(t *testing.T) {
	f := setUp(t)
	for days, want := range map[int][]string{6: nil, 8: {"consumer_missed"}} {
		f.exec(`DELETE FROM consumers`)
		f.stageReading()
		f.exec(`UPDATE consumer_replicas SET started_at = now() + interval '1 day'`)
		equal(f, "reset", nil, f.ResetConsumer(t.Context(), "billing", admin.Reset{From: time.Now().AddDate(0, 0, -days)}))
		equal(f, "problems", want, codes(f.status().Problems))
	}
}
