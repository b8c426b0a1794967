package flow_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/saga/internal/flow"
)

func step(name string, kind flow.Kind, branches ...[]*flow.Step) *flow.Step {
	retry := flow.Retry{Attempts: 3, Backoff: func(int) time.Duration { return 0 }}
	return &flow.Step{Name: name, Kind: kind, Undoable: kind == flow.Remote, Timeout: time.Hour, Retry: retry, UndoRetry: retry, Branches: branches}
}

// racing returns a saga in which two commands race, and the ids that they were sent with.
func racing(t *testing.T, before ...*flow.Step) (s *flow.Saga, a, b string) {
	t.Helper()
	race := step("race", flow.Race, []*flow.Step{step("a", flow.Remote)}, []*flow.Step{step("b", flow.Remote)})
	s, err := flow.Load(append(before, race), flow.Progress{}, "instance", time.Unix(1e9, 0))
	if err != nil {
		t.Fatal(err)
	}
	s.Fork(s.Next(), nil)
	return s, send(s), send(s)
}

func send(s *flow.Saga) (id string) {
	f := s.Next()
	s.Send(f)
	return f.Command
}

func reply(s *flow.Saga, id string, outcome flow.Event) {
	s.Receive(flow.Message{Subject: flow.Reply, Name: id, Outcome: outcome, At: s.Now})
}

func TestRefusalThatCameAfterTheWinnersReplyDoesNotTurnTheSagaBack(t *testing.T) {
	s, a, b := racing(t)
	reply(s, b, flow.Done)
	reply(s, a, flow.Refused)
	s.Done(s.Next())
	if f := s.Next(); s.Cause != nil || f.Address != "a" || !f.Undoing {
		t.Errorf("next is %+v, with cause %v; want only the loser undone", f, s.Cause)
	}

	s, a, b = racing(t)
	reply(s, a, flow.Refused)
	reply(s, b, flow.Done)
	if s.Next(); s.Cause == nil {
		t.Error("a refusal that came first did not turn the saga back")
	}
}

func TestReplyThatIsReadLateStillBeatsATimerAndItsGroupsTimeout(t *testing.T) {
	timer := step("timer", flow.Wait)
	timer.Lapses = true
	race := step("race", flow.Race, []*flow.Step{timer}, []*flow.Step{step("a", flow.Remote)}, []*flow.Step{step("b", flow.Remote)})
	s, err := flow.Load([]*flow.Step{race}, flow.Progress{}, "instance", time.Unix(1e9, 0))
	if err != nil {
		t.Fatal(err)
	}
	s.Fork(s.Next(), nil)
	s.Await(s.Next(), s.Now.Add(time.Minute))
	a, b := send(s), send(s)

	s.Now = s.Now.Add(24 * time.Hour)
	reply(s, b, flow.Done)
	reply(s, a, flow.Done)
	for f := s.Next(); f != nil; f = s.Next() {
		s.Done(f)
	}
	if won := (flow.Entry{Step: "race", Event: flow.Won, Detail: "by b"}); s.Status() != flow.Completed || !cmp.Equal(s.Frames[0].Branches[0].Cause, &won) {
		t.Errorf("the saga is %s after %v", s.Status(), s.Log)
	}
}

func TestUndoNamesTheCommandThatFollowedARefusal(t *testing.T) {
	s, refused, b := racing(t, step("pivot", flow.NoReturn))
	reply(s, refused, flow.Refused)
	again := send(s)
	reply(s, b, flow.Done)
	s.Done(s.Next())
	if got := s.Undoes(s.Next()); got != again || again == refused {
		t.Errorf("the undo is for %s; the commands were %s and %s", got, refused, again)
	}
}

// Participants and services remember keys, and sagas in flight are found by the hash of their lines.
func TestKeysAndLinesAreThoseOfSagaState1(t *testing.T) {
	reserve, review := step("reserve", flow.Remote), step("review", flow.Wait)
	reserve.Participant, reserve.Command, reserve.UndoCommand, review.Signal = "stock", "Reserve", "Release", "reviewed"
	steps := []*flow.Step{step("lines", flow.Each, []*flow.Step{reserve}), review}
	flow.Qualify(steps)
	want := []string{"lines: each", "lines/1/reserve: remote stock Reserve, undo Release", `review: wait signal "reviewed"`}
	if diff := cmp.Diff(want, flow.Lines(steps)); diff != "" {
		t.Errorf("lines (-want +got):\n%s", diff)
	}

	const stored = `{"steps":[{"step":"lines","phase":"open","branches":[{"item":1,"steps":[{"step":"reserve[0]","effect":"yes"}]},{"item":2}]}]}`
	var progress flow.Progress
	if err := json.Unmarshal([]byte(stored), &progress); err != nil {
		t.Fatal(err)
	}
	s, err := flow.Load(steps, progress, "instance", time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := send(s), "b5e03401-4872-8549-924c-bf05b19e25c2"; got != want {
		t.Errorf("the command's id is %s, want %s", got, want)
	}
}

func TestLastSendStaysTheLastWhenADeployAllowsMore(t *testing.T) {
	pay := step("pay", flow.Remote)
	pay.Sends, pay.Undoable = 1, false
	s, err := flow.Load([]*flow.Step{pay}, flow.Progress{}, "instance", time.Unix(1e9, 0))
	if err != nil {
		t.Fatal(err)
	}
	send(s)
	pay.Sends, s.Now = 5, s.Now.Add(pay.Timeout)
	if s.Next(); s.Status() != flow.Compensated {
		t.Errorf("the saga is %s, and would send the command again", s.Status())
	}
}

func TestProgressIsRefusedByADefinitionThatItDoesNotFit(t *testing.T) {
	steps := []*flow.Step{step("g", flow.Parallel, []*flow.Step{step("a", flow.Local)}), step("change", flow.Amend)}
	for stored, fits := range map[string]bool{
		`{"steps":[{"step":"g","branches":[{"steps":[{"step":"a"}]}]}],"aside":{"step":"change[3]"}}`: true,
		`{"aside":{"step":"@parent"}}`:                                   true,
		`{"steps":[{"step":"other"}]}`:                                   false,
		`{"steps":[{"step":"g"},{"step":"change"}]}`:                     false,
		`{"steps":[{"step":"g","branches":[{},{}]}]}`:                    false,
		`{"steps":[{"step":"g","branches":[{"steps":[{"step":"b"}]}]}]}`: false,
		`{"aside":{"step":"finally"}}`:                                   false,
	} {
		var progress flow.Progress
		if err := json.Unmarshal([]byte(stored), &progress); err != nil {
			t.Fatal(err)
		}
		if _, err := flow.Load(steps, progress, "instance", time.Time{}); (err == nil) != fits {
			t.Errorf("%s: %v", stored, err)
		}
	}
}

func TestBranchesThatRunSideBySideHaveTheirOwnStreamsOfCommands(t *testing.T) {
	s, _, _ := racing(t)
	var branches []string
	for f := range s.All() {
		branches = append(branches, s.BranchOf(f))
	}
	if diff := cmp.Diff([]string{"", "race/0", "race/1"}, branches); diff != "" {
		t.Errorf("branches (-want +got):\n%s", diff)
	}
}
