package main

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Each test stages a trouble, finds it from status, and repairs it with the runbook's commands.

var quiet = slog.New(slog.DiscardHandler)

func (f *fixture) kafkaAdmin() *kadm.Client {
	client := must(kgo.NewClient(kgo.SeedBrokers(f.kafka.Brokers()...)))
	f.Cleanup(client.Close)
	return kadm.NewClient(client)
}

func (f *fixture) stageOversizedEvent() {
	f.append(1, strings.Repeat("big", 3000))
	f.append(2, "two")
	f.relay("--max-attempts=2")
	f.contains(f.awaitProblem("dead_letter"), "42", "9000")
	f.contains(f.follow(0, "inorder inspect TYPE ID"), "refused version 1", "holds retry "+f.topic+" 42")
}

func TestOversizedEventIsRetriedOnceTheTopicTakesIt(t *testing.T) {
	f := setUp(t)
	f.stageOversizedEvent()
	f.contains(f.follow(exitAmiss, "inorder doctor", f.brokers()), "takes 5000 bytes", "max.message.bytes=")
	must(f.kafkaAdmin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("1048588")}}, f.topic))
	testharness.Eventually(t, "the broker to take it", func() bool {
		f.follow(0, "inorder holds retry --cause dead_letter")
		return f.status().Events == 0
	})
	f.awaitHealth()
	equal(f, "topic", []string{"1:big", "2:two"}, f.published())
}

func TestOversizedEventIsSkippedOnlyWithConsent(t *testing.T) {
	f := setUp(t)
	f.stageOversizedEvent()
	f.contains(f.follow(0, "inorder holds skip TYPE ID --dry-run"), "dead_letter")
	for _, answer := range []string{"", "n\n"} {
		f.contains(f.run(exitFailed, answer, "holds", "skip", "--cause=Dead-Letter"), "nothing was changed")
	}
	equal(f, "dead letters", 1, f.status().DeadLetters)
	f.follow(0, "inorder holds skip TYPE ID", "--note=too big")
	f.awaitHealth()
	equal(f, "topic", []string{"1:", "2:two"}, f.published())
	f.contains(f.run(0, "", "audit"), "skip dead_letter", "too big")
}

func TestMissingTopicIsFoundAndCreated(t *testing.T) {
	f := setUp(t)
	f.topic += "-missing"
	f.append(1, "one")
	f.relay()
	f.contains(f.awaitProblem("unavailable"), f.topic)
	f.contains(f.follow(exitAmiss, "inorder doctor", f.brokers()), "--create --topic "+f.topic)
	equal(f, "create", nil, f.kafka.CreateTopic(t.Context(), f.topic, 1, nil))
	f.awaitHealth()
	equal(f, "topic", []string{"1:one"}, f.published())
}

func TestVersionThatNeverComesIsSkipped(t *testing.T) {
	f := setUp(t)
	f.append(1, "one")
	f.append(3, "tri")
	f.relay()
	f.contains(f.awaitProblem("gap"), "42")
	f.contains(f.follow(0, "inorder inspect TYPE ID"), "1 version, from 2 on")
	f.follow(0, "inorder holds skip TYPE ID")
	f.awaitHealth()
	equal(f, "topic", []string{"1:one", "2:", "3:tri"}, f.published())
}

func TestEventsThatTheTopicLostAreFoundAndRepublished(t *testing.T) {
	f := setUp(t)
	f.append(1, "one")
	f.append(2, "two")
	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ($1::text, '42', 3)`, f.topic)
	f.follow(0, "inorder reconcile")
	f.contains(f.follow(exitAmiss, "inorder reconcile --kafka", f.brokers()), "difference: 2", "republish "+f.topic+" 42")
	f.contains(f.follow(exitFailed, "inorder republish TYPE ID", f.brokers()), "no relay has yet recorded where events go", "--topic TYPE=TOPIC")
	equal(f, "sent to a topic that was guessed", nil, f.published())
	f.follow(0, "inorder republish TYPE ID", f.brokers(), "--topic", f.topic+"="+f.topic)
	f.contains(f.follow(0, "inorder reconcile --kafka", f.brokers()), "difference: 0")
}

// consume runs a consumer that records payloads, and fails on the one in bad.
func (f *fixture) consume(bad *atomic.Value) {
	f.exec(`CREATE TABLE effects (n serial, payload text)`)
	c := must(consumer.New(f.db.Pool, consumer.Config{
		Name: "billing", Schema: f.db.Schema, Logger: quiet, RetryDelay: time.Hour, MaxRetryDelay: time.Hour,
	}))
	c.Handle(f.topic, "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		if bad.Load() == string(e.Payload) {
			return errors.New("no such customer")
		}
		_, err := tx.Exec(ctx, `INSERT INTO effects (payload) VALUES ($1::text)`, string(e.Payload))
		return err
	})
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	c.AddTo(router, f.topic, must(kafka.NewSubscriber(kafka.Config{Brokers: f.kafka.Brokers(), Logger: quiet}, f.topic)))
	f.background(router.Run)
	f.relay()
}

func (f *fixture) awaitEffects(want string) {
	f.Helper()
	testharness.Eventually(f, "effects "+want, func() bool {
		var got string
		return f.db.Pool.QueryRow(f.Context(), `SELECT string_agg(payload, ' ' ORDER BY n) FROM effects`).Scan(&got) == nil && got == want
	})
	f.awaitHealth()
}

func TestFailingHandlerIsRetriedOrSkipped(t *testing.T) {
	f := setUp(t)
	var bad atomic.Value
	bad.Store("one")
	f.consume(&bad)
	f.append(1, "one")
	f.contains(f.awaitProblem("parked_failed"), "no such customer")
	f.contains(f.follow(0, "inorder inspect TYPE ID"), "parked retry --consumer=billing")
	bad.Store("two")
	f.follow(0, "inorder parked retry --consumer NAME")
	f.awaitEffects("one")

	f.append(2, "two")
	f.append(3, "tri")
	f.awaitProblem("parked_failed")
	f.follow(0, "inorder parked skip --consumer NAME TYPE ID")
	f.awaitEffects("one tri")
	f.contains(f.run(0, "", "audit"), "consumer billing, failed, versions 2 to 2")
}

func TestForkIsResolved(t *testing.T) {
	f := setUp(t)
	f.consume(new(atomic.Value))
	f.append(1, "one")
	f.append(2, "two")
	f.awaitEffects("one two")
	// The producer is restored to version 1.
	f.exec(`DELETE FROM events WHERE version = 2; UPDATE cursors SET next_version = 2, last_id = (SELECT id FROM events); DELETE FROM epoch`)
	f.append(2, "deux")
	f.append(3, "trois")
	f.contains(f.awaitProblem("parked_fork"), "fork")
	f.follow(0, "inorder parked resolve-fork --consumer NAME TYPE ID")
	f.awaitEffects("one two deux trois")
}

func TestStuckCompensationIsResumed(t *testing.T) {
	f := setUp(t)
	var fixed atomic.Bool
	checkout := saga.Define("checkout.v1",
		saga.Local[int]{
			Name: "reserve", Retry: saga.Retry{Attempts: 1},
			Do: func(context.Context, *saga.Tx, *int) error { return nil },
			Undo: func(context.Context, *saga.Tx, *int) error {
				if !fixed.Load() {
					return errors.New("warehouse is locked")
				}
				return nil
			},
		},
		saga.Local[int]{Name: "pay", Do: func(context.Context, *saga.Tx, *int) error { return saga.Refuse("declined") }})
	engine := must(saga.NewEngine(f.db.Pool, saga.Config{Schema: f.db.Schema, Logger: quiet}, checkout))
	f.background(engine.Run)
	f.relay()
	equal(f, "start", nil, pgx.BeginFunc(t.Context(), f.db.Pool, func(tx pgx.Tx) error {
		_, err := checkout.Start(t.Context(), tx, engine.Client, "42", 0)
		return err
	}))
	f.contains(f.advised("saga_stuck"), "undo reserve: warehouse is locked")
	f.contains(f.follow(0, "inorder sagas show ID"), "pay refused: declined")
	fixed.Store(true)
	f.contains(f.follow(0, "inorder sagas resume"), "resumed 1")
	equal(f, "status", saga.Compensated, must(engine.Wait(t.Context(), "42")).Status)
	f.awaitHealth()
}
