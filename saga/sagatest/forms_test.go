package sagatest_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

func counting(what string, n int) func(context.Context, *saga.Tx, *trip) error {
	return func(ctx context.Context, tx *saga.Tx, _ *trip) error { return add(ctx, tx, what, n) }
}

// roundabout books one of two rooms, the second through a child, and pays by webhook.
func roundabout(t *testing.T) sagatest.Scenario[trip] {
	twice := saga.Retry{Attempts: 2}
	moved := saga.NewSignal[int]("moved")
	room := saga.Local[trip]{Name: "room", Do: counting("rooms", 1), Undo: counting("rooms", -1), Retry: twice}
	charges := map[string]bool{}
	r := sagatest.New(t, saga.Define("trip.v1",
		saga.Fallback[trip]{Name: "hotel", Branches: []saga.Branch[trip]{
			{room},
			{saga.Child[trip, trip]{Name: "agent", Saga: saga.Define[trip]("agent.v1", room), Start: func(s trip) trip { return s }}},
		}},
		saga.Race[trip]{Name: "approval", Branches: []saga.Branch[trip]{
			{saga.Wait[trip]{Name: "manager", For: saga.Receive[trip](approved, nil), Timeout: time.Hour}},
			{saga.Repeat[trip]{Name: "nag", Steps: []saga.Step[trip]{saga.Wait[trip]{Name: "pause", Sleep: 25 * time.Minute}}}},
		}},
		saga.External[trip]{
			Name: "pay", Retry: twice, Confirm: saga.Receive[trip](paid, nil),
			Do: saga.Invoke(func(_ context.Context, a saga.Attempt, _ trip) (bool, error) {
				charges[a.Key] = true
				return true, nil
			}, nil),
			Undo: func(_ context.Context, a saga.Attempt, _ trip) error {
				delete(charges, a.Undoes)
				return nil
			},
		},
		saga.Amend[trip, int]{Name: "move", For: moved, Retry: twice, Do: func(context.Context, *saga.Tx, *trip, int) error { return nil }},
		saga.Finally[trip]{Name: "mail", Retry: twice, Do: func(ctx context.Context, tx *saga.Tx, _ *trip, _ saga.Status) error {
			return add(ctx, tx, "mails", 1)
		}},
	))
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	_, err := r.Pool.Exec(t.Context(), `CREATE TABLE ledger (what text, n int)`)
	must(err)
	return sagatest.Scenario[trip]{
		Runner: r,
		Started: func(id string) {
			must(moved.Send(t.Context(), r.Client, id, 1))
			must(approved.Send(t.Context(), r.Client, id, true))
			must(paid.Send(t.Context(), r.Client, id, struct{}{}))
		},
		Check: func(s saga.Saga[trip]) {
			rows, _ := r.Pool.Query(t.Context(), `SELECT coalesce(sum(n), 0) FROM (VALUES ('mails'), ('rooms')) v(what)
				LEFT JOIN ledger USING (what) GROUP BY what ORDER BY what`)
			got, err := pgx.CollectRows(rows, pgx.RowTo[int])
			must(err)
			want := map[saga.Status][]int{saga.Completed: {1, 1, 1}, saga.Compensated: {1, 0, 0}}[s.Status]
			if got = append(got, len(charges)); !slices.Equal(got, want) {
				t.Errorf("mails, rooms and charges are %v, want %v", got, want)
			}
		},
	}
}

func TestFaultsReachesAlternativesChildrenWebhooksAmendmentsAndTheFinally(t *testing.T) {
	t.Parallel()
	var ran []string
	sagatest.Faults(t, func(sub *testing.T) sagatest.Scenario[trip] {
		ran = append(ran, strings.TrimPrefix(sub.Name(), t.Name()+"/"))
		return roundabout(sub)
	})
	want := strings.Fields(`untroubled room_refused
		room_refused/agent.v1_room_refused room_refused/agent.v1_room_fails room_refused/agent.v1_room_times_out room_refused/agent.v1_room_duplicated
		room_fails room_times_out room_duplicated manager_refused manager_times_out
		pay_refused pay_fails pay_times_out pay_duplicated pay_unconfirmed
		move_refused move_fails move_duplicated mail_fails mail_duplicated`)
	if diff := cmp.Diff(want, ran); diff != "" {
		t.Errorf("scenarios (-want +got):\n%s", diff)
	}
}

// logged keeps what a test logs.
type logged struct {
	*testing.T
	log string
}

func (l *logged) Logf(format string, args ...any) { l.log += fmt.Sprintf(format, args...) }

func TestErrorOfAParticipantsFunctionIsShown(t *testing.T) {
	t.Parallel()
	test := &logged{T: t}
	r := sagatest.New(test, saga.Define[trip]("trip.v1", saga.Remote[trip]{Name: "book", Do: saga.Call(book, func(trip) int { return 1 }, nil)}))
	saga.Handle(r.Participant("hotel"), book, func(ctx context.Context, tx pgx.Tx, _ saga.Request[int]) (struct{}, error) {
		return struct{}{}, add(ctx, tx, "there is no such table", 1)
	})
	const cause = `relation "ledger" does not exist`
	r.Start("1", trip{})
	retried := r.History("1")
	r.Finish("1")
	for when, shown := range map[string]string{
		"log": test.log, "history while it is retried": strings.Join(retried, "\n"), "history at the end": strings.Join(r.History("1"), "\n"),
	} {
		if !strings.Contains(shown, cause) {
			t.Errorf("the %s lacks the error: %s", when, shown)
		}
	}
}

func TestFaultsEndsARepeatThatNeedsTheFaultyStepToSucceed(t *testing.T) {
	t.Parallel()
	type loan struct{ Paid, Dunned int }
	var ends []loan
	sagatest.Faults(t, func(t *testing.T) sagatest.Scenario[loan] {
		pay := saga.Local[loan]{Name: "pay", Retry: saga.Retry{Attempts: 1}, Do: func(_ context.Context, _ *saga.Tx, l *loan) error {
			l.Paid++
			return nil
		}}
		grace := saga.Wait[loan]{Name: "grace", For: saga.Receive[loan](paid, nil), OnTimeout: func(l *loan) error {
			l.Dunned++
			return nil
		}}
		r := sagatest.New(t, saga.Define[loan]("loan.v1", saga.Repeat[loan]{
			Name: "instalments", Until: func(l loan) bool { return l.Paid == 2 || l.Dunned == 5 },
			Steps: []saga.Step[loan]{saga.Fallback[loan]{Name: "collect", Branches: []saga.Branch[loan]{{pay}, {grace}}}},
		}))
		return sagatest.Scenario[loan]{Runner: r, Check: func(s saga.Saga[loan]) { ends = append(ends, s.State) }}
	})
	if diff := cmp.Diff([]loan{{2, 0}, {2, 1}, {2, 1}, {2, 1}, {2, 0}}, ends); diff != "" {
		t.Errorf("ends (-want +got):\n%s", diff)
	}
}
