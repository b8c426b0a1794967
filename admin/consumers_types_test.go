package admin_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// replica is one of a consumer, which counts the events of orders that it handles.
type replica struct {
	*consumer.Consumer
	f       *fixture
	handled int
}

func (f *fixture) replica(name string, eventTypes ...string) *replica {
	r := &replica{f: f, Consumer: must(consumer.New(f.db.Pool, consumer.Config{Name: name, Schema: f.db.Schema, Logger: slog.New(slog.DiscardHandler)}))}
	for _, eventType := range eventTypes {
		r.Handle("order", eventType, func(context.Context, pgx.Tx, outbox.Event) error { r.handled++; return nil })
	}
	return r
}

func (r *replica) apply(id string, version int64, eventType string, at time.Time) {
	equal(r.f, "apply", nil, r.Apply(r.f.Context(), outbox.Event{
		Aggregate: outbox.Aggregate{Type: "order", ID: id}, Version: version, ID: fmt.Sprint(id, version), Type: eventType, Payload: []byte("{}"), CreatedAt: at,
	}))
}

func (f *fixture) problemsOf(name string) []admin.Finding {
	return f.ConsumerProblems(must(f.Consumer(f.Context(), name)))
}

func TestHandlerForAWrongNameIsAProblemUntilItsEventsAreReadAgainOrGivenUp(t *testing.T) {
	f, at := setUp(t), time.Now()
	replicas := map[string]*replica{
		"slip": f.replica("slip", "OrderPlcaed"), "wrong": f.replica("wrong", "OrderCreated"), "rare": f.replica("rare", "OrderCancelled"),
		"met": f.replica("met", "OrderCancelled"), "declared": f.replica("declared", "OrderCancelled"),
	}
	replicas["declared"].Ignore("order", "")
	replicas["met"].apply("b", 1, "OrderCancelled", at)
	for name, r := range replicas {
		testharness.Eventually(t, name+" to report", func() bool {
			r.apply("a", 1, "OrderPlaced", at) // Apply reports as it goes.
			return slices.ContainsFunc(must(f.Consumer(t.Context(), name)).Types, func(t admin.ConsumerType) bool { return t.Passed > 0 })
		})
	}
	problems := f.status().Problems
	equal(f, "problems", slices.Repeat([]string{"consumer_passed_over"}, 3), codes(problems))
	equal(f, "what", `consumer slip has passed over 1 order event of type "OrderPlaced", and its handler for "OrderPlcaed" has never had one`, problems[1].What)
	equal(f, "advice", true, strings.Contains(problems[0].Do, "rare order OrderPlaced`"))
	equal(f, "advice for the code", true, strings.Contains(problems[0].Do, `only rare, call Ignore("order", "")`))
	must(f.IgnoreType(t.Context(), "rare", "order", "OrderPlaced", ""))
	equal(f, "problems once that was chosen", nil, codes(f.problemsOf("rare")))

	f.exec(`UPDATE consumer_types SET handled_at = handled_at - interval '1 minute'`)
	for _, name := range []string{"slip", "wrong"} {
		f.replica(name, "OrderPlaced").apply("c", 1, "OrderPlaced", at)
		equal(f, "problems once the name is corrected", []string{"consumer_passed_over"}, codes(f.problemsOf(name)))
	}
	equal(f, "reset", nil, f.ResetConsumer(t.Context(), "slip", admin.Reset{}))
	must(f.IgnoreType(t.Context(), "wrong", "order", "OrderCreated", ""))
	equal(f, "problems in the end", nil, codes(f.status().Problems))
}

func TestNoReplicaAppliesAnOlderEventOnceAResetFromATimeHasReturned(t *testing.T) {
	f, now := setUp(t), time.Now()
	one, other := f.replica("billing", "Placed"), f.replica("billing", "Placed")
	one.apply("a", 1, "Placed", now.Add(-time.Hour))
	other.apply("b", 1, "Placed", now.Add(-time.Hour))
	equal(f, "reset", nil, f.ResetConsumer(t.Context(), "billing", admin.Reset{From: now}))
	one.apply("a", 1, "Placed", now.Add(-time.Hour))
	other.apply("a", 2, "Placed", now.Add(-time.Minute))
	equal(f, "events handled", 2, one.handled+other.handled)
	other.apply("a", 3, "Placed", now.Add(time.Second))
	equal(f, "events handled", 3, one.handled+other.handled)
}

func TestReplicaThatHasNotHeardOfAResetParksAnEventThatTheStartOvertook(t *testing.T) {
	f, now := setUp(t), time.Now()
	one, other := f.replica("billing", "Placed"), f.replica("billing", "Placed")
	one.apply("b", 1, "Placed", now.Add(-time.Hour))
	other.apply("c", 1, "Placed", now.Add(-time.Hour))
	equal(f, "reset", nil, f.ResetConsumer(t.Context(), "billing", admin.Reset{From: now}))
	one.apply("a", 3, "Placed", now.Add(3*time.Second))
	other.apply("a", 1, "Placed", now.Add(time.Second))
	equal(f, "parked events", int64(1), must(f.Consumer(t.Context(), "billing")).Parked)
}
