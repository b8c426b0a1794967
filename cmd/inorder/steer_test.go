package main

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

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
