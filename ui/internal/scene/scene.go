// Package scene stages each kind of trouble that the page shows, for its tests.
package scene

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

const (
	// Markup would run, or break out of an attribute or a shell's quotes, if it were taken for anything but text.
	Markup = "\"'><img src=x onerror=\"window.ran=1\"><script>window.ran=1</script>`id`&amp;"
	// Secret is in every payload and saga state.
	Secret = "4111-1111-1111-1111"
)

var quiet = slog.New(slog.DiscardHandler)

// A Scene is a schema of one test's.
type Scene struct {
	*inordertest.DB
	// Failure is the text of every error that the scene causes.
	Failure string

	t testing.TB
}

// New returns an empty scene, with no relay.
func New(t testing.TB) *Scene { return on(t, inordertest.NewDB(t)) }

func on(t testing.TB, db *inordertest.DB) *Scene {
	return &Scene{DB: db, Failure: "no good: " + Markup, t: t}
}

// Proxied returns a pool that reaches the scene's database through a proxy.
func (s *Scene) Proxied() (*pgxpool.Pool, *testharness.Proxy) {
	config := s.Pool.Config()
	conn := config.ConnConfig
	proxy := testharness.NewProxy(s.t, fmt.Sprint(conn.Host, ":", conn.Port))
	_, err := fmt.Sscanf(proxy.Addr(), "127.0.0.1:%d", &conn.Port)
	s.must(err)
	conn.Host, conn.Fallbacks, conn.TLSConfig = "127.0.0.1", nil, nil
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(s.t.Context()), config)
	s.must(err)
	s.t.Cleanup(func() { proxy.Refuse(); proxy.Cut(); pool.Close() })
	return pool, proxy
}

func (s *Scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Scene) keep(run func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(s.t.Context()); err != nil && s.t.Context().Err() == nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(running.Wait)
}

// broker takes all events but those of the type Oversized, and the commands to an airline.
type broker struct{ refusal string }

func (broker) Close() error { return nil }

func (b broker) Publish(topic string, messages ...*message.Message) error {
	for _, msg := range messages {
		if msg.Metadata.Get("event_type") == "Oversized" || topic == "airline.commands" {
			return fmt.Errorf("%w: %s", publish.ErrRefused, b.refusal)
		}
	}
	return nil
}

// Relay runs a relay until the test ends.
func (s *Scene) Relay() {
	r, err := relay.New(s.Pool, broker{s.Failure}, relay.Config{Schema: s.Schema, MaxAttempts: 1, Logger: quiet})
	s.must(err)
	s.keep(r.Run)
}

func event(id, eventType string, version int64) outbox.Event {
	return outbox.Event{
		Aggregate: outbox.Aggregate{Type: "order", ID: id}, Type: eventType, Version: version,
		Payload: []byte(`{"card":"` + Secret + `","note":"<b>hello</b>"}`),
	}
}

// Append commits an event of an order. A relay makes a dead letter of the type
// Oversized, and a gap of a version that is not the next.
func (s *Scene) Append(id, eventType string, version int64) {
	s.must(pgx.BeginFunc(s.t.Context(), s.Pool, func(tx pgx.Tx) error {
		_, err := outbox.Outbox{Schema: s.Schema}.Append(s.t.Context(), tx, event(id, eventType, version))
		return err
	}))
}

// Park has a consumer park an event of an order, for the given cause.
func (s *Scene) Park(name, id string, cause consumer.Cause) {
	c, err := consumer.New(s.Pool, consumer.Config{Name: name, Schema: s.Schema, Logger: quiet})
	s.must(err)
	c.Handle("order", "Paid", func(context.Context, pgx.Tx, outbox.Event) error { return errors.New(s.Failure) })
	for i, e := range map[consumer.Cause][]outbox.Event{
		consumer.Failed: {event(id, "Paid", 1)},
		consumer.Gap:    {event(id, "Placed", 3)},
		consumer.Fork:   {event(id, "Placed", 1), event(id, "Placed", 1)},
	}[cause] {
		e.ID, e.CreatedAt = fmt.Sprint("event-", i), time.Now().Add(time.Duration(i)*time.Second)
		if err := c.Apply(s.t.Context(), e); !errors.Is(err, consumer.ErrParked) {
			s.must(err)
		}
	}
}

func (s *Scene) exec(sql string, args ...any) {
	_, err := s.Pool.Exec(s.t.Context(), sql, args...)
	s.must(err)
}

// Read stages the reports of a consumer that is up to date.
func (s *Scene) Read(name string) {
	s.exec(`INSERT INTO consumers (name) VALUES ($1::text) ON CONFLICT DO NOTHING`, name)
	s.exec(`INSERT INTO consumer_types VALUES ($1::text, 'order', 'Viewed', 'passed', NULL, 1200)`, name)
	s.exec(`INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ($1::text, 'order', $1::text, true)`, name)
	s.exec(`INSERT INTO consumer_replicas (consumer, topic, id, expires_at) VALUES ($1::text, 'order', 'one', now() + '1 day')`, name)
	s.exec(`INSERT INTO consumer_positions (consumer, topic, partition, next_offset, end_offset, read_through, retention)
		VALUES ($1::text, 'order', 0, 500, 500, now() + '1 day', '7 days')`, name)
}

// FallBehind has those consumers stall, fall days behind and miss records.
func (s *Scene) FallBehind() {
	s.exec(`UPDATE consumer_replicas SET stalled_since = now() - interval '1 hour';
		UPDATE consumer_positions SET end_offset = 7500, read_through = now() - interval '4 days';
		INSERT INTO consumer_losses SELECT consumer, topic, 0, 'expired', 100, 500 FROM consumer_topics`)
}

type order struct {
	Card  string
	Lines []int
}

// Stick runs a checkout of so many lines. Its payment is refused, and the undo
// of its last line fails, so it is stuck when Stick returns.
func (s *Scene) Stick(id string, lines int) {
	fine := func(context.Context, *saga.Tx, *order) error { return nil }
	checkout := saga.Define("checkout.v1",
		saga.Local[order]{Name: "place", Do: fine, Undo: fine},
		saga.Parallel[order]{Name: "prepare", Branches: []saga.Branch[order]{{
			saga.Each[order, int]{Name: "lines", Of: func(o order) []int { return o.Lines }, Steps: []saga.Step[int]{
				saga.Local[int]{
					Name: "reserve", Retry: saga.Retry{Attempts: 2, Delay: time.Millisecond},
					Do: func(context.Context, *saga.Tx, *int) error { return nil },
					Undo: func(_ context.Context, _ *saga.Tx, line *int) error {
						if *line == lines-1 {
							return errors.New(s.Failure)
						}
						return nil
					},
				},
			}},
		}, {
			saga.Wait[order]{Name: "review", When: func(order) bool { return false }, For: saga.Receive[order](saga.NewSignal[bool]("reviewed"), nil)},
		}}},
		saga.Local[order]{Name: "pay", Do: func(context.Context, *saga.Tx, *order) error { return saga.Refuse("card declined") }},
		saga.NoReturn[order]{},
		saga.Remote[order]{Name: "ship", Do: saga.Call(saga.NewCommand[int, int]("warehouse", "Ship"), func(order) int { return 0 }, nil)},
	)
	engine, err := saga.NewEngine(s.Pool, saga.Config{Schema: s.Schema, Workers: 1, Logger: quiet}, checkout)
	s.must(err)
	state := order{Card: Secret}
	for line := range lines {
		state.Lines = append(state.Lines, line)
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	s.must(pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) error {
		_, err := checkout.Start(ctx, tx, engine.Client, id, state)
		return err
	}))
	ran := make(chan error, 1)
	go func() { ran <- engine.Run(ctx) }()
	_, err = engine.Wait(ctx, id)
	cancel()
	s.must(errors.Join(err, <-ran))
}
