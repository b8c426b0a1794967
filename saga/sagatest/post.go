package sagatest

import (
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/wire"
)

// post stands in for the relay and the broker.
type post struct {
	consumer *consumer.Consumer
	// open holds the topics that are being delivered.
	open      map[string]bool
	delivered map[string]bool
	retries   map[outbox.Aggregate]redelivery
	// tamper, if set, sees each event before it is delivered.
	tamper func(*outbox.Event)
}

// redelivery is an event whose handler failed.
type redelivery struct {
	event    outbox.Event
	failures int
	at       time.Time
}

// Participant returns a participant in the runner's database, on which to
// register functions with [saga.Handle]. Commands to any other go unanswered.
func (r *Runner[S]) Participant(name string) *saga.Participant {
	r.t.Helper()
	config := saga.ParticipantConfig{Name: name, Schema: r.Schema, Logger: slog.New(slog.DiscardHandler)}
	p, err := saga.NewParticipant(r.post.consumer, config)
	r.check(err)
	r.post.open[p.Topic()] = true
	return p
}

// HoldCommands keeps back a participant's commands until release is called, which settles.
func (r *Runner[S]) HoldCommands(participant string) (release func()) {
	return r.hold(wire.CommandTopic(participant))
}

// HoldReplies keeps back all replies until release is called, which settles.
func (r *Runner[S]) HoldReplies() (release func()) { return r.hold(r.engine.ReplyTopic) }

func (r *Runner[S]) hold(topic string) (release func()) {
	was := r.post.open[topic]
	r.post.open[topic] = false
	return func() {
		r.t.Helper()
		r.post.open[topic] = was
		r.Settle()
	}
}

// Events returns what has been appended for an aggregate type, oldest first.
func (r *Runner[S]) Events(aggregateType string) []outbox.Event {
	r.t.Helper()
	return slices.DeleteFunc(r.events(), func(e outbox.Event) bool { return e.Aggregate.Type != aggregateType })
}

func (r *Runner[S]) events() []outbox.Event {
	r.t.Helper()
	rows, _ := r.Pool.Query(r.ctx, r.sql(`SELECT aggregate_type, aggregate_id, event_type, payload, headers, version, id, created_at
		FROM inorder.retained_events ORDER BY created_at, version`)) // CollectRows reports the error.
	events, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (e outbox.Event, err error) {
		err = row.Scan(&e.Aggregate.Type, &e.Aggregate.ID, &e.Type, &e.Payload, &e.Headers, &e.Version, &e.ID, &e.CreatedAt)
		return e, err
	})
	r.check(err)
	return events
}

// deliver hands over what is new or due again, and reports whether there was any.
func (r *Runner[S]) deliver() (delivered bool) {
	r.t.Helper()
	p := &r.post
	var events []outbox.Event
	for _, again := range p.retries {
		if p.open[again.event.Aggregate.Type] && !again.at.After(r.now) {
			events = append(events, again.event)
		}
	}
	for _, event := range r.events() {
		if p.open[event.Aggregate.Type] && !p.delivered[event.ID] {
			if p.delivered[event.ID] = true; p.tamper != nil {
				p.tamper(&event)
			}
			events = append(events, event)
		}
	}
	for _, event := range events {
		err := p.consumer.Apply(r.ctx, event)
		if errors.Is(err, consumer.ErrParked) {
			failures := p.retries[event.Aggregate].failures + 1
			if t, logs := r.t.(testing.TB); logs && failures == 1 {
				t.Logf("sagatest: %s %s is not answered: %v", event.Aggregate.Type, event.Type, err)
			}
			delay := retry.Delay(failures, time.Second, time.Minute).Truncate(time.Microsecond)
			p.retries[event.Aggregate] = redelivery{event, failures, r.now.Add(delay)}
			continue
		}
		r.check(err)
		delete(p.retries, event.Aggregate)
	}
	return len(events) > 0
}
