package sagatest_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

type trip struct {
	Nights []int
	Charge string
}

var (
	book     = saga.NewCommand[int, struct{}]("hotel", "Book")
	unbook   = saga.NewCommand[int, struct{}]("hotel", "Unbook")
	notify   = saga.NewCommand[int, struct{}]("hotel", "Notify")
	approved = saga.NewSignal[bool]("approved")
)

func add(ctx context.Context, tx pgx.Tx, what string, n int) error {
	_, err := tx.Exec(ctx, `INSERT INTO ledger VALUES ($1, $2)`, what, n)
	return err
}

// scenario books a trip. If careless, it refunds only a charge that it has heard of.
func scenario(t *testing.T, careless bool) sagatest.Scenario[trip] {
	charges := map[string]bool{}
	self := func(night int) int { return night }
	r := sagatest.New(t, saga.Define("trip.v1",
		saga.Local[trip]{
			Name:  "open",
			Do:    func(ctx context.Context, tx *saga.Tx, _ *trip) error { return add(ctx, tx, "trips", 1) },
			Undo:  func(ctx context.Context, tx *saga.Tx, _ *trip) error { return add(ctx, tx, "trips", -1) },
			Retry: saga.Retry{Attempts: 2},
		},
		saga.Each[trip, int]{Name: "nights", Of: func(s trip) []int { return s.Nights }, Steps: []saga.Step[int]{
			saga.Remote[int]{Name: "book", Do: saga.Call(book, self, nil), Undo: saga.Call(unbook, self, nil)},
		}},
		saga.External[trip]{
			Name: "pay",
			Do: saga.Invoke(func(_ context.Context, a saga.Attempt, _ trip) (string, error) {
				charges[a.Key] = true
				return a.Key, nil
			}, func(s *trip, id string) { s.Charge = id }),
			Undo: func(_ context.Context, a saga.Attempt, s trip) error {
				if !careless || s.Charge != "" {
					delete(charges, a.Undoes)
				}
				return nil
			},
			Retry: saga.Retry{Attempts: 2},
		},
		saga.Wait[trip]{Name: "approval", For: saga.Receive[trip](approved, nil), Timeout: time.Hour},
		saga.NoReturn[trip]{},
		saga.Remote[trip]{Name: "notify", Do: saga.Call(notify, func(trip) int { return 0 }, nil), Retry: saga.Retry{Attempts: 2}},
	))
	if _, err := r.Pool.Exec(t.Context(), `CREATE TABLE ledger (what text, n int)`); err != nil {
		t.Fatal(err)
	}
	hotel := r.Participant("hotel")
	for command, n := range map[saga.Command[int, struct{}]]int{book: 1, unbook: -1, notify: 100} {
		saga.Handle(hotel, command, func(ctx context.Context, tx pgx.Tx, _ saga.Request[int]) (struct{}, error) {
			return struct{}{}, add(ctx, tx, "hotel", n)
		})
	}
	return sagatest.Scenario[trip]{
		Runner: r,
		State:  trip{Nights: []int{1, 2}},
		Started: func(id string) {
			if err := approved.Send(t.Context(), r.Client, id, true); err != nil {
				t.Fatal(err)
			}
		},
		Check: func(s saga.Saga[trip]) {
			got, want := [3]int{2: len(charges)}, [3]int{}
			const sums = `SELECT coalesce(sum(n) FILTER (WHERE what = 'trips'), 0), coalesce(sum(n) FILTER (WHERE what = 'hotel'), 0) FROM ledger`
			if err := r.Pool.QueryRow(t.Context(), sums).Scan(&got[0], &got[1]); err != nil {
				t.Fatal(err)
			}
			if s.Status == saga.Completed {
				want = [3]int{1, 102, 1}
			}
			if got != want {
				t.Errorf("trips, hotel and charges are %v, want %v", got, want)
			}
		},
	}
}

func TestFaultsPassesASoundSaga(t *testing.T) {
	var ran []string
	sagatest.Faults(t, func(t *testing.T) sagatest.Scenario[trip] {
		ran = append(ran, t.Name())
		return scenario(t, os.Getenv("CARELESS_REFUND") != "")
	})
	if want := 1 + 4*4 + 2; len(ran) != want {
		t.Errorf("ran %d scenarios, want %d: %v", len(ran), want, ran)
	}
}

func TestFaultsCatchesAnUndoThatNeedsTheResult(t *testing.T) {
	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestFaultsPassesASoundSaga/(untroubled|pay)")
	child.Env = append(os.Environ(), "CARELESS_REFUND=1", "DATABASE_URL="+testharness.PostgresURL(t))
	output, _ := child.CombinedOutput() // It is meant to fail.
	const failure = "--- FAIL: TestFaultsPassesASoundSaga/"
	if got := string(output); !strings.Contains(got, failure+"pay_times_out") || strings.Count(got, failure) != 1 {
		t.Errorf("want only the lost answer to fail, got:\n%s", got)
	}
}
