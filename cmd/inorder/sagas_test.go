package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

type verdict struct{ Approved bool }

// trip waits for a verdict. A rejection gets it stuck in the undo of its booking.
var trip = saga.Define("trip.v1",
	saga.Local[string]{
		Name: "book", Retry: saga.Retry{Attempts: 1},
		Do:   func(context.Context, *saga.Tx, *string) error { return nil },
		Undo: func(context.Context, *saga.Tx, *string) error { return errors.New("503") },
	},
	saga.Wait[string]{Name: "approval", For: saga.Receive(saga.NewSignal[verdict]("verdict"), func(_ *string, v verdict) error {
		if !v.Approved {
			return saga.Refuse("rejected")
		}
		return nil
	})},
)

func (f *fixture) sagaEngine(definition saga.AnyDefinition) *saga.Engine {
	return must(saga.NewEngine(f.db.Pool, saga.Config{Schema: f.db.Schema, Logger: quiet}, definition))
}

func (f *fixture) startTrip(client *saga.Client, id string, options ...saga.StartOption) {
	f.Helper()
	equal(f, "start", nil, pgx.BeginFunc(f.Context(), f.db.Pool, func(tx pgx.Tx) error {
		_, err := trip.Start(f.Context(), tx, client, id, "", options...)
		return err
	}))
}

func (f *fixture) lacks(text string, unwanted string) {
	f.Helper()
	if strings.Contains(text, unwanted) {
		f.Fatalf("%q is in:\n%s", unwanted, text)
	}
}

func TestMistypedSignalIsRefusedAndARightOneIsAudited(t *testing.T) {
	f := setUp(t)
	engine := f.sagaEngine(trip)
	f.background(engine.Run)
	f.startTrip(engine.Client, "42")
	f.contains(f.run(exitFailed, "", "sagas", "signal", "42", "verdict", `{"Aproved":true}`), `no field "Aproved"; the fields are Approved`)
	f.contains(f.run(exitFailed, "", "sagas", "signal", "42", "verdict"), "needs a payload")
	f.lacks(f.run(0, "", "audit"), "signal saga")

	for range 2 {
		f.run(0, "", "sagas", "signal", "42", "verdict", `{"approved":true}`, "--signal-id=mail-7")
	}
	equal(f, "status", saga.Completed, must(engine.Wait(t.Context(), "42")).Status)
	equal(f, "audit entries", 1, strings.Count(f.run(0, "", "audit"), "signal saga"))
	f.contains(f.run(0, "", "sagas", "show", "42", "--state"), "signalled: verdict (by ", `{"approved":true}`)
	f.lacks(f.run(0, "", "sagas", "show", "42")+f.run(0, "", "sagas", "show", "42", "--json")+f.run(0, "", "audit"), "approved")
}

func TestStuckUndoCannotBeCancelledButHasThreeWaysOn(t *testing.T) {
	f := setUp(t)
	engine := f.sagaEngine(trip)
	f.background(engine.Run)
	settled := func(id string) saga.Status { return must(engine.Wait(t.Context(), id)).Status }
	f.contains(f.run(exitFailed, "", "sagas", "resume"), "no such saga is stuck")
	for _, id := range []string{"42", "43"} {
		f.startTrip(engine.Client, id)
		f.run(0, "", "sagas", "signal", id, "verdict", `{"Approved":false}`)
		equal(f, "status", saga.Stuck, settled(id))
	}
	f.contains(f.run(exitFailed, "", "sagas", "cancel", "42", "--yes"), "already turned back", "cancelled 0")
	f.run(0, "", "sagas", "resume", "42")
	equal(f, "status", saga.Stuck, settled("42"))

	f.contains(f.run(exitFailed, "", "sagas", "mark-done", "42", "--yes"), "pass --note")
	f.contains(f.run(exitFailed, "", "sagas", "mark-done", "42", "approval", "--yes", "--note=x"), `not stuck at "approval", but at book`)
	f.contains(f.run(0, "y\n", "sagas", "mark-done", "42", "--note=phoned the hotel"), "The undo of book", "marked 1")
	equal(f, "status", saga.Compensated, settled("42"))
	f.contains(f.run(0, "", "sagas", "terminate", "43", "--yes", "--note=written off"), "terminated 1")
	equal(f, "status", saga.Terminated, settled("43"))
	f.contains(f.run(exitFailed, "", "sagas", "terminate", "43", "--yes", "--note=again"), "has finished")

	audit := f.run(0, "", "audit")
	f.contains(audit, "resume saga", "mark undo done", "phoned the hotel", "terminate saga", "written off")
	f.lacks(audit, "cancel saga")
	f.lacks(audit, "again")
}

// advised waits for a problem, and returns the output of the first command that it advises.
func (f *fixture) advised(code string) (output string) {
	f.Helper()
	testharness.Eventually(f, code, func() bool {
		for _, problem := range f.status().Problems {
			if problem.Code == code {
				output = f.run(0, "", strings.Fields(problem.Advice[0].Command)[1:]...)
			}
		}
		return output != ""
	})
	return output
}

func TestCommandOfferedForAnOverdueSagaListsItAmongManyFinishedOnes(t *testing.T) {
	f := setUp(t)
	client := f.sagaEngine(trip).Client
	for i := range 100 {
		f.startTrip(client, fmt.Sprint("done-", i))
	}
	f.exec(`UPDATE sagas SET status = 'completed', finished_at = now(), due_at = NULL`)
	f.startTrip(client, "put-off", saga.Labels{"customer": "ann"})
	f.exec(`UPDATE sagas SET stalled_at = now() - interval '2 minutes', due_at = now() + interval '5 s' WHERE id = 'put-off'`)
	listed := f.advised("saga_overdue")
	f.contains(listed, "put-off")
	f.lacks(listed, "done-")
	equal(f, "by label, prefix and time", listed, f.run(0, "", "sagas", "list", "--label=customer=ann", "--prefix=put", "--since=1h"))
}

func TestStatusSaysAtOnceThatNoEngineKnowsAVersionInFlight(t *testing.T) {
	f := setUp(t)
	engine := f.sagaEngine(saga.Define[string]("trip.v2", saga.NoReturn[string]{}))
	f.startTrip(engine.Client, "42")
	f.exec(`UPDATE sagas SET due_at = now() + interval '7 days'`)
	f.background(engine.Run)
	f.contains(f.advised("saga_blocked"), "42", "trip.v1")

	f.background(f.sagaEngine(trip).Run)
	testharness.Eventually(f, "v1 is back", func() bool { return f.status().Sagas[0].Blocked == 0 })
}

func TestSagasIDFindsItsFailingCommandInTheParticipantsDatabase(t *testing.T) {
	f := setUp(t)
	commands := must(consumer.New(f.db.Pool, consumer.Config{Name: "hotels", Schema: f.db.Schema, Logger: quiet}))
	hotels := must(saga.NewParticipant(commands, saga.ParticipantConfig{Name: "hotels", Schema: f.db.Schema, Logger: quiet}))
	saga.Handle(hotels, saga.NewCommand[int, int]("hotels", "Book"), func(context.Context, pgx.Tx, saga.Request[int]) (int, error) {
		return 0, errors.New("no such column")
	})
	err := commands.Apply(t.Context(), outbox.Event{
		Aggregate: outbox.Aggregate{Type: hotels.Topic(), ID: "i"}, Type: "Book", Version: 1, ID: "e",
		Payload: []byte(`{"command_id":"c","saga_id":"trip-42","instance":"i","reply_to":"replies","body":1}`),
	})
	equal(f, "parked", true, errors.Is(err, consumer.ErrParked))
	f.contains(f.run(0, "", "sagas", "show", "trip-42"), "not in this database", "Book", "no such column")
	f.contains(f.run(exitFailed, "", "sagas", "show", "trip-4"), "no such saga")
}
