package sagatest_test

import (
	"context"
	"testing"
	"time"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

type trial struct{ Reminded bool }

var (
	paid  = saga.NewSignal[struct{}]("paid")
	Trial = saga.Define("trial.v1",
		saga.Wait[trial]{Name: "trial", Sleep: 14 * 24 * time.Hour},
		saga.Local[trial]{Name: "remind", Do: func(_ context.Context, _ *saga.Tx, s *trial) error {
			s.Reminded = true
			return nil
		}},
		saga.Wait[trial]{Name: "payment", For: saga.Receive[trial](paid, nil)},
	)
)

func ExampleNew() {
	_ = func(t *testing.T) {
		r := sagatest.New(t, Trial)
		r.Start("ann", trial{})
		r.Advance(14 * 24 * time.Hour)
		if !r.Get("ann").State.Reminded {
			t.Error("no reminder after two weeks")
		}
		if s := r.Finish("ann"); s.Status != saga.Compensated {
			t.Errorf("an unpaid trial is %s: %q", s.Status, r.History("ann"))
		}
	}
}

func ExampleFaults() {
	_ = func(t *testing.T) {
		sagatest.Faults(t, func(t *testing.T) sagatest.Scenario[trial] {
			r := sagatest.New(t, Trial)
			return sagatest.Scenario[trial]{
				Runner: r,
				Started: func(id string) {
					if err := paid.Send(t.Context(), r.Client, id, struct{}{}); err != nil {
						t.Fatal(err)
					}
				},
				Check: func(s saga.Saga[trial]) {
					if s.Status == saga.Completed && !s.State.Reminded {
						t.Error("completed without a reminder")
					}
				},
			}
		})
	}
}
