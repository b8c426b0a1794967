package ui

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

func TestDiagramShowsAlternativesRacesRoundsChildrenAndAmendments(t *testing.T) {
	t.Parallel()
	type steps = []saga.Step[int]
	approved, moved := saga.NewSignal[int]("approved"), saga.NewSignal[int]("moved")
	room := func(err error) steps {
		return steps{saga.Local[int]{Name: "room", Do: func(context.Context, *saga.Tx, *int) error { return err }}}
	}
	r := sagatest.New(t, saga.Define("trip.v1",
		saga.Fallback[int]{Name: "hotel", Branches: []steps{
			{saga.Group[int]{Name: "first", Steps: room(saga.Refuse("full"))}}, {saga.Group[int]{Name: "second", Steps: room(nil)}},
		}},
		saga.Child[int, int]{Name: "visa", Saga: saga.Define("visa.v1", room(nil)...), Start: func(n int) int { return n }},
		saga.Race[int]{Name: "approval", Branches: []steps{
			{saga.Wait[int]{Name: "manager", For: saga.Receive[int](approved, nil)}},
			{saga.Repeat[int]{Name: "reminders", Steps: steps{saga.Wait[int]{Name: "pause", Sleep: time.Hour}}}},
		}},
		saga.Amend[int, int]{Name: "move", For: moved, Do: func(context.Context, *saga.Tx, *int, int) error { return nil }},
		saga.Finally[int]{Name: "mail", Do: func(context.Context, *saga.Tx, *int, saga.Status) error { return nil }},
	))
	r.Start("a&b", 0)
	for range 2 {
		must(t, moved.Send(t.Context(), r.Client, "a&b", 0))
	}
	r.Advance(3 * time.Hour)

	page := open(t, r.Pool, Config{Schema: r.Schema})
	step := func(name, state string) string { return fmt.Sprintf("data-step=%q data-state=%q", name, state) }
	await(t, page, "?saga=a%26b",
		step("first/room", "refused"), step("second/room", "done"), step("hotel", "done"), `href="?id=a%26b%2fvisa"`,
		">else<", ">or<", step("manager", "waiting"), step("pause[3]", "waiting"), "and 3 other rounds", step("move[1]", "done"), step("mail", ""))
	await(t, page, "?saga=a%26b%2fvisa", step("room", "done"))

	must(t, approved.Send(t.Context(), r.Client, "a&b", 0))
	r.Settle()
	await(t, open(t, r.Pool, Config{Schema: r.Schema}), "?saga=a%26b", step("approval", "done"), step("pause[3]", "abandoned"), step("mail", "done"))
}
