package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"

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
	URL     string
	Brokers []string
}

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
	slog.Info(startedMark, "source", r.Source)
	switch r.Trade {
	case relayTrade:
		return publish(ctx, pool, r.Brokers, r.Source)
	case consumerTrade:
		return groups[r.Index%len(groups)].consume(ctx, pool, r.Brokers)
	default:
		if err := write(ctx, pool, lanesOf(r.Options, r.Index)); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	}
}

// publish runs a relay with the default settings.
func publish(ctx context.Context, pool *pgxpool.Pool, brokers []string, source relay.Source) error {
	publisher, err := kafka.NewPublisher(kafka.Config{Brokers: brokers})
	if err != nil {
		return err
	}
	defer publisher.Close()
	r, err := relay.New(pool, publisher, relay.Config{Source: source})
	if err != nil {
		return err
	}
	if err := r.Run(ctx); err != nil {
		return fmt.Errorf("%w: %w", errCannotStart, err)
	}
	return nil
}

func (g group) consume(ctx context.Context, pool *pgxpool.Pool, brokers []string) error {
	c, err := consumer.New(pool, consumer.Config{Name: g.name})
	if err != nil {
		return err
	}
	subscriber, err := kafka.NewSubscriber(kafka.Config{Brokers: brokers, MaxInFlight: 1000}, g.name)
	if err != nil {
		return err
	}
	defer subscriber.Close()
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
		if g.batches {
			c.HandleBatch(topic, "", apply)
		} else {
			c.Handle(topic, "", func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
				return apply(ctx, tx, []outbox.Event{event})
			})
		}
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
