package main

import (
	"context"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

func TestParticipantOnAnotherClientCompletesRefusesAndUndoes(t *testing.T) {
	t.Parallel()
	type amount struct{ Cents int64 }
	type statement struct{ Balance int64 }
	type transfer struct {
		Cents, Balance int64
		Regretted      bool
	}
	const opening = 1<<53 + 1001 // Too large for a float64 to hold.
	s := openStage(t)
	b := &bank{name: s.Name + ".bank", balance: opening, outcomes: map[string]*bankOutcome{}, replies: map[string]int{}}
	request := func(t transfer) amount { return amount{t.Cents} }
	definition := saga.Define("transfer.v1",
		saga.Remote[transfer]{
			Name: "debit",
			Do:   saga.Call(saga.NewCommand[amount, statement](b.name, "Debit"), request, func(t *transfer, s statement) { t.Balance = s.Balance }),
			Undo: saga.Call(saga.NewCommand[amount, statement](b.name, "Credit"), request, nil),
		},
		saga.Local[transfer]{
			Name: "regret",
			When: func(t transfer) bool { return t.Regretted },
			Do:   func(context.Context, *saga.Tx, *transfer) error { return saga.Refuse("second thoughts") },
		},
	)

	pool, err := s.CreateSchema(t.Context(), s.Name, "")
	must(t, err)
	engine, err := saga.NewEngine(pool, saga.Config{Schema: s.Name, ReplyTopic: s.Name + ".replies", Logger: quiet}, definition)
	must(t, err)
	must(t, s.CreateTopic(t.Context(), b.name+".commands"))
	must(t, s.CreateTopic(t.Context(), engine.ReplyTopic()))

	config := kafka.Config{Brokers: s.Kafka.Brokers()}
	publisher, err := kafka.NewPublisher(config)
	must(t, err)
	s.CloseLater(publisher)
	subscriber, err := kafka.NewSubscriber(config, s.Name+".sagas")
	must(t, err)
	s.CloseLater(subscriber)
	r, err := relay.New(pool, publisher, relay.Config{Schema: s.Name, Logger: quiet})
	must(t, err)
	replies, err := consumer.New(pool, consumer.Config{Name: "sagas", Schema: s.Name})
	must(t, err)
	engine.HandleReplies(replies)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	must(t, err)
	replies.AddTo(router, engine.ReplyTopic(), subscriber)

	ctx, stop := context.WithTimeout(t.Context(), stage.Patience)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{r.Run, engine.Run, router.Run} {
		group.Go(func() error { return run(ctx) })
	}
	group.Go(func() error { return b.serve(ctx, s.Kafka.Brokers(), 2) })

	type result struct {
		Status  saga.Status
		Cause   string
		Balance int64
	}
	for _, c := range []struct {
		id    string
		start transfer
		want  result
	}{
		{"completed", transfer{Cents: 100}, result{saga.Completed, "", opening - 100}},
		{"refused", transfer{Cents: opening}, result{saga.Compensated, "insufficient funds", 0}},
		{"undone", transfer{Cents: 30, Regretted: true}, result{saga.Compensated, "second thoughts", opening - 130}},
	} {
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			_, err := definition.Start(ctx, tx, engine.Client, c.id, c.start)
			return err
		})
		got, waitErr := definition.Wait(ctx, engine.Client, c.id)
		if err := errors.Join(err, waitErr); err != nil {
			stop()
			t.Fatalf("%s: %v", c.id, errors.Join(err, group.Wait()))
		}
		if diff := cmp.Diff(c.want, result{got.Status, got.Cause.Detail, got.State.Balance}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.id, diff)
		}
	}

	testharness.Eventually(t, "each of four replies to be sent twice and read", func() bool {
		sent := len(s.Kafka.Records(t, engine.ReplyTopic()))
		read, err := s.HasRead(ctx, s.Name+".sagas", engine.ReplyTopic())
		return sent >= 8 && read && err == nil
	})
	held, err := consumer.Operator{Pool: pool, Schema: s.Name}.Counts(ctx)
	if err != nil || len(held) > 0 {
		t.Errorf("replies that were parked or set aside: %+v, %v", held, err)
	}
	stop()
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("stop: %v", err)
	}
	if b.balance != opening-100 {
		t.Errorf("the bank's balance fell by %d, want 100", opening-b.balance)
	}
}
