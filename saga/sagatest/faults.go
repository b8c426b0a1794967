package sagatest

import (
	"cmp"
	"maps"
	"strings"
	"testing"

	"github.com/inorder/inorder/saga"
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
//   - unconfirmed: a call succeeds, and the signal that should confirm it does not come.
//
// Every undo is duplicated too. A duplicate must not keep the saga from completing;
// any other fault must leave it compensated. Either end will do for a fault that the
// saga may get round: in an alternative, a race, an amendment, a child or an optional
// wait. After the point of no return, and in a Finally, it must get stuck instead, and
// complete when the fault is lifted and it is resumed. Then Check is called.
//
// A fault in a Repeat is lifted once a round has got round it, so that the rounds can end.
//
// Steps that only a fault leads to, such as a second choice, get their own faults in
// subtests of that one. setup is called for each subtest.
func Faults[S any](t *testing.T, setup func(t *testing.T) Scenario[S]) {
	t.Helper()
	x := explorer[S]{setup: setup, covered: map[place]bool{}}
	var faults []fault
	untroubled := t.Run("untroubled", func(t *testing.T) { faults = x.play(t, troubles{}, expectation{end: saga.Completed}) })
	if untroubled {
		x.explore(t, troubles{}, faults)
	}
}

type explorer[S any] struct {
	setup func(t *testing.T) Scenario[S]
	// covered holds the steps whose faults have been listed.
	covered map[place]bool
}

// explore plays each fault on top of the given troubles.
func (x explorer[S]) explore(t *testing.T, given troubles, faults []fault) {
	t.Helper()
	for _, f := range faults {
		t.Run(f.title, func(t *testing.T) {
			ts := maps.Clone(given)
			ts[f.place] = f.trouble
			if more := x.play(t, maps.Clone(ts), f.expectation); !t.Failed() {
				x.explore(t, ts, more)
			}
		})
	}
}

// play runs the scenario. If it completes in spite of ts, play returns the faults of the steps that are new.
func (x explorer[S]) play(t *testing.T, ts troubles, want expectation) []fault {
	t.Helper()
	scenario := x.setup(t)
	r, id := scenario.Runner, cmp.Or(scenario.ID, "test")
	if r == nil || scenario.Check == nil {
		t.Fatal("sagatest: a Scenario needs a Runner and a Check")
	}
	r.inject(ts)
	defer func() {
		if t.Failed() {
			t.Logf("history:\n%s", strings.Join(r.History(id), "\n"))
		}
	}()

	if s := r.Start(id, scenario.State); s.Cause.Event == "" && s.Status != saga.Completed && scenario.Started != nil {
		scenario.Started(id)
	}
	s := r.Finish(id)
	stuck := r.list(saga.Stuck)
	if stuck != nil && want.mayStick {
		clear(ts)
		for _, info := range stuck {
			r.check(r.Client.Resume(r.ctx, info.ID))
		}
		s, want.end = r.Finish(id), saga.Completed
	}
	if s.Status != want.end && (want.end != "" || s.FinishedAt.IsZero()) {
		t.Fatalf("the saga is %s, and should be %s", s.Status, cmp.Or(want.end, "finished"))
	}
	scenario.Check(s)
	if s.Status != saga.Completed || stuck != nil {
		return nil
	}
	l := lister{plans: r.engine.Plans(), done: r.stepsDone(), covered: x.covered}
	return l.sequence(l.plans[0], l.plans[0].Steps, expectation{end: saga.Compensated})
}

func (r *Runner[S]) list(status saga.Status) []saga.Info {
	sagas, err := r.Client.List(r.ctx, saga.Filter{Status: status, Limit: 10_000})
	r.check(err)
	return sagas
}

// stepsDone returns the steps that any saga's history shows done.
func (r *Runner[S]) stepsDone() map[place]bool {
	done := map[place]bool{}
	for _, info := range r.list("") {
		history, err := r.Client.History(r.ctx, info.ID)
		r.check(err)
		for _, e := range history {
			if e.Event == saga.StepDone && !e.Undo {
				done[place{info.Definition, nameOf(e.Step)}] = true
			}
		}
	}
	return done
}

func nameOf(address string) string {
	name, _, _ := strings.Cut(address, "[")
	return name
}
