package sagatest

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Scenario is one saga in a world of its own. Left alone, it must complete.
type Scenario[S any] struct {
	// Runner is new, with its participants and tables in place.
	Runner *Runner[S]
	// ID is "test" by default.
	ID    string
	State S
	// Started, if set, is called once the saga has started and settled, unless it
	// has turned back. It is the place to send signals.
	Started func(id string)
	// Check tests the world once the saga has ended: that everything took effect
	// once if it is completed, and that nothing is left if it is compensated.
	Check func(saga.Saga[S])
}

// Faults runs a scenario untroubled, and then in a subtest for each step that it
// reached and each of these faults:
//
//   - refused: the step says no.
//   - fails: every attempt fails, and none takes effect.
//   - times out: a command or a call takes effect, but is never heard from. A local
//     step is rolled back. A signal does not come.
//   - duplicated: a command or a call is made twice. A local step is rolled back once.
//
// Every undo is duplicated too. A duplicate must not keep the saga from completing;
// any other fault must leave it compensated. After the point of no return it must
// get stuck instead, and complete when the fault is lifted and it is resumed. Then
// Check is called. setup is called for each subtest.
func Faults[S any](t *testing.T, setup func(t *testing.T) Scenario[S]) {
	t.Helper()
	var faults []fault
	untroubled := t.Run("untroubled", func(t *testing.T) {
		faults = faultsOf(play(t, setup(t), fault{want: saga.Completed}))
	})
	if !untroubled {
		return
	}
	for _, f := range faults {
		t.Run(f.step+" "+string(f.trouble), func(t *testing.T) { play(t, setup(t), f) })
	}
}

type trouble string

const (
	refused    trouble = "refused"
	fails      trouble = "fails"
	timesOut   trouble = "times out"
	duplicated trouble = "duplicated"
)

// fault is one trouble at one step. The zero trouble is none.
type fault struct {
	step    string
	trouble trouble
	// want is how the saga must end. Empty allows either end.
	want saga.Status
}

// faultsOf lists the faults of the steps that a history shows done.
func faultsOf(steps []*flow.Step, history []saga.Entry) (faults []fault) {
	want := saga.Compensated
	for step := range flow.Steps(steps) {
		reached := slices.ContainsFunc(history, func(e saga.Entry) bool {
			return e.Event == saga.StepDone && nameOf(e.Step) == step.Name
		})
		switch {
		case step.Kind == flow.NoReturn:
			want = saga.Stuck
		case !reached:
		case step.Kind == flow.Local || step.Kind == flow.Remote || step.Kind == flow.External:
			faults = append(faults, fault{step.Name, refused, want}, fault{step.Name, fails, want},
				fault{step.Name, timesOut, want}, fault{step.Name, duplicated, saga.Completed})
		case step.Signal == "" || want == saga.Stuck: // A signal that is used up would not come again.
		case step.Lapses:
			faults = append(faults, fault{step.Name, refused, want}, fault{step.Name, timesOut, ""})
		default:
			faults = append(faults, fault{step.Name, refused, want}, fault{step.Name, timesOut, want})
		}
	}
	return faults
}

func nameOf(address string) string {
	name, _, _ := strings.Cut(address, "[")
	return name
}

func play[S any](t *testing.T, scenario Scenario[S], f fault) ([]*flow.Step, []saga.Entry) {
	t.Helper()
	r, id := scenario.Runner, cmp.Or(scenario.ID, "test")
	if r == nil || scenario.Check == nil {
		t.Fatal("sagatest: a Scenario needs a Runner and a Check")
	}
	r.inject(&f)
	defer func() {
		if t.Failed() {
			t.Logf("history:\n%s", strings.Join(r.History(id), "\n"))
		}
	}()

	if s := r.Start(id, scenario.State); s.Cause.Event == "" && s.Status != saga.Completed && scenario.Started != nil {
		scenario.Started(id)
	}
	s := r.Finish(id)
	if f.want == saga.Stuck && s.Status == saga.Stuck {
		f = fault{want: saga.Completed}
		r.check(r.Client.Resume(r.ctx, id))
		s = r.Finish(id)
	}
	if s.Status != f.want && (f.want != "" || s.Status == saga.Stuck) {
		t.Fatalf("the saga is %s, and should be %s", s.Status, cmp.Or(f.want, "finished"))
	}
	scenario.Check(s)
	history, err := r.Client.History(r.ctx, id)
	r.check(err)
	return r.plan.Steps, history
}
