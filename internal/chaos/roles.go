package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

// roleVariable holds a child's role, as JSON.
const roleVariable = "INORDER_CHAOS_ROLE"

// What children print for the parent to see.
const (
	startedMark  = "connected to the database"
	applyingMark = "applying events"
)

// exitCannotStart is the only exit that a fault can excuse.
const exitCannotStart = 3

var errCannotStart = errors.New("cannot start")

type trade string

const (
	writerTrade   trade = "writer"
	relayTrade    trade = "relay"
	consumerTrade trade = "consumer"
)

// A role is what a child does.
type role struct {
	Trade   trade
	Index   int
	Options options
	Source  relay.Source
	// Older is the release before. It lacks a handler, and has other settings.
	Older   bool
	URL     string
	Brokers []string
}

func (r role) group() group { return groups[r.Index%len(groups)] }

// A group is a consumer, and its Kafka group of the same name.
type group struct {
	name    string
	topics  []string
	batches bool
}

// The consumer that takes a transaction for each event gets the smaller topic only.
var groups = []group{{"batched", topics, true}, {"single", []string{payments}, false}}

// play is a child's main function, and returns its exit code.
func play(ctx context.Context, encoded string) int {
	var r role
	err := json.Unmarshal([]byte(encoded), &r)
	if err == nil {
		err = r.run(ctx)
	}
	if ctx.Err() != nil {
		slog.Info("stopped", "error", err)
		return 0
	}
	slog.Error("ended unasked", "error", err)
	if errors.Is(err, errCannotStart) {
		return exitCannotStart
	}
	return 1
}

func (r role) run(ctx context.Context) error {
	pool, err := pgxpool.New(ctx, r.URL+"&pool_max_conns=6&connect_timeout=5")
	if err != nil {
		return err
	}
	if err := persist(ctx, pool.Ping); err != nil {
		return err
	}
	slog.Info(startedMark, "source", r.Source, "older", r.Older)
	switch r.Trade {
	case relayTrade:
		return r.publish(ctx, pool)
	case consumerTrade:
		return r.consume(ctx, pool)
	default:
		if err := write(ctx, pool, lanesOf(r.Options, r.Index)); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	}
}

func (r role) publish(ctx context.Context, pool *pgxpool.Pool) error {
	config := relay.Config{Source: r.Source, Retention: 30 * 24 * time.Hour, MoveAfter: time.Second} // Events move all the while.
	if r.Older {
		config.Retention, config.MaxInFlight = time.Second, 2000 // It would sweep what a repair needs.
	}
	publisher, err := kafka.NewPublisher(kafka.Config{Brokers: r.Brokers})
	if err != nil {
		return err
	}
	defer publisher.Close()
	replica, err := relay.New(pool, publisher, config)
	if err != nil {
		return err
	}
	if err := replica.Run(ctx); err != nil {
		return fmt.Errorf("%w: %w", errCannotStart, err)
	}
	return nil
}

func (r role) consume(ctx context.Context, pool *pgxpool.Pool) error {
	g := r.group()
	config, verbs := consumer.Config{Name: g.name}, []string{changed, noted}
	if r.Older {
		config.MaxBatch, config.Concurrency, verbs = 100, 3, []string{changed}
	}
	c, err := consumer.New(pool, config)
	if err != nil {
		return err
	}
	var subscriber message.Subscriber
	if subscriber, err = kafka.NewSubscriber(kafka.Config{Brokers: r.Brokers, MaxInFlight: 1000}, g.name); err != nil {
		return err
	}
	defer subscriber.Close()
	if r.Options.Without == "positions" {
		subscriber = struct{ message.Subscriber }{subscriber} // It is left with Watermill's methods, and the group's offsets.
	}
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return err
	}
	announce := sync.OnceFunc(func() { slog.Info(applyingMark) })
	apply := func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
		announce()
		return g.apply(ctx, tx, events)
	}
	for _, topic := range g.topics {
		for _, verb := range verbs {
			if g.batches {
				c.HandleBatch(topic, eventType(topic, verb), apply)
			} else {
				c.Handle(topic, eventType(topic, verb), func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
					return apply(ctx, tx, []outbox.Event{event})
				})
			}
		}
	}
	for _, topic := range g.topics {
		c.AddTo(router, topic, subscriber)
	}
	if err = router.Run(ctx); err != nil && !router.IsRunning() {
		return fmt.Errorf("%w: %w", errCannotStart, err)
	}
	return err
}

// apply records effects. Now and then it fails after that, so that events are parked and retried.
func (g group) apply(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
	_, err := tx.Exec(ctx, `INSERT INTO effects (`+eventColumns+`, consumer) SELECT *, $7::text FROM unnest(`+eventArrays+`)`,
		append(arraysOf(events), g.name)...)
	if err == nil && rand.IntN(200) == 0 {
		return errRollBack
	}
	return err
}
