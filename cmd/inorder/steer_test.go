package main

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
)

func TestSagasAreCancelledAndSignalledByID(t *testing.T) {
	f := setUp(t)
	checkout := saga.Define("checkout.v1",
		saga.Local[string]{Name: "place", Do: func(context.Context, *saga.Tx, *string) error { return nil }})
	engine := must(saga.NewEngine(f.db.Pool, saga.Config{Schema: f.db.Schema, Logger: quiet}, checkout))
	equal(f, "start", nil, pgx.BeginFunc(t.Context(), f.db.Pool, func(tx pgx.Tx) error {
		_, err := checkout.Start(t.Context(), tx, engine.Client, "42", "card 4111")
		return err
	}))
	f.contains(f.run(0, "", "sagas", "show", "42", "--json"), `"state": null`)
	f.contains(f.run(0, "", "sagas", "show", "42", "--state"), "card 4111")
	f.contains(f.run(exitFailed, "", "sagas", "signal", "42", "approved", "{}"), "no step waits")
	f.contains(f.run(0, "", "sagas", "cancel", "42", "--dry-run"), "running")
	f.run(0, "", "sagas", "cancel", "42", "--yes", "--note=fraud")
	f.background(engine.Run)
	equal(f, "status", saga.Compensated, must(engine.Wait(t.Context(), "42")).Status)
	f.contains(f.run(0, "", "audit"), "cancel saga", "fraud")
}

func TestSignalReachesAWaitingSaga(t *testing.T) {
	f := setUp(t)
	review := saga.Define("review.v1", saga.Wait[string]{
		Name: "approval",
		For:  saga.Receive(saga.NewSignal[string]("approved"), func(state *string, by string) error { *state = by; return nil }),
	})
	engine := must(saga.NewEngine(f.db.Pool, saga.Config{Schema: f.db.Schema, Logger: quiet}, review))
	equal(f, "start", nil, pgx.BeginFunc(t.Context(), f.db.Pool, func(tx pgx.Tx) error {
		_, err := review.Start(t.Context(), tx, engine.Client, "42", "")
		return err
	}))
	f.background(engine.Run)
	f.contains(f.run(0, "", "status"), "RUNNING", "review.v1  1")
	f.contains(f.run(0, "", "sagas", "signal", "42", "approved", `"finance"`), "signalled 1")
	done := must(engine.Wait(t.Context(), "42"))
	equal(f, "status", saga.Completed, done.Status)
	equal(f, "state", `"finance"`, string(done.State))
}

func TestDoctorReadsCompactionAndReplicasFromTheBroker(t *testing.T) {
	f := setUp(t)
	f.kafka = testharness.FakeKafka(t, kfake.NumBrokers(1))
	f.topic = f.kafka.Topic(t, 1, map[string]string{"cleanup.policy": "compact"})
	f.append(1, "one")
	f.contains(f.run(exitAmiss, "", "doctor", f.brokers()), "is compacted", "cleanup.policy=delete", "has one replica")
	f.contains(f.run(exitAmiss, "", "doctor", "--kafka-brokers="), "? could not check the topics")
}

func TestForeignRecordIsListedAndDiscarded(t *testing.T) {
	f := setUp(t)
	f.consume(new(atomic.Value))
	client := must(kgo.NewClient(kgo.SeedBrokers(f.kafka.Brokers()...)))
	defer client.Close()
	equal(f, "produce", nil, client.ProduceSync(t.Context(), &kgo.Record{Topic: f.topic, Value: []byte("stray")}).FirstErr())
	f.contains(f.awaitProblem("set_aside"), "is missing")
	f.follow(0, "inorder set-aside discard --consumer NAME")
	f.awaitHealth()
}
