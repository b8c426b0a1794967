package flow_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/saga/internal/flow"
)

// script plays a saga, and checks what it says after each line.
//
// The definition reads "a:local g:parallel ( b:remote | c:wait,signal=ok )". A step has two attempts, one
// send and no back-off. It waits a minute, unless it is a group or a child, and can be undone if it does work.
//
// A line reads "what happens -> what follows". That is the entries of the history other than "started" and "done",
// and then the step that is due. If none is, it is the status, and how long until the saga wakes.
func script(t *testing.T, definition, lines string) {
	t.Helper()
	words := regexp.MustCompile(`[()|]|[^\s()|]+`).FindAllString(definition, -1)
	steps := parseSteps(&words)
	flow.Qualify(steps)
	s, err := flow.Load(steps, flow.Progress{}, "instance", time.Unix(1e9, 0))
	if err != nil {
		t.Fatal(err)
	}
	p := player{Saga: s, sent: map[string]string{}}
	p.Next()
	var want, got []string
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		happens, _, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		for action := range strings.SplitSeq(happens, ", ") {
			if err := p.act(strings.Fields(action)); err != nil {
				t.Fatalf("%s: %v, after:\n%s", action, err, strings.Join(got, "\n"))
			}
		}
		want, got = append(want, strings.TrimSpace(line)), append(got, happens+" -> "+p.follows())
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", definition, diff)
	}
}

func parseSteps(words *[]string) (steps []*flow.Step) {
	for len(*words) > 0 && (*words)[0] != "|" && (*words)[0] != ")" {
		name, rest, _ := strings.Cut((*words)[0], ":")
		options := strings.Split(rest, ",")
		retry := flow.Retry{Attempts: 2, Backoff: func(int) time.Duration { return 0 }}
		s := &flow.Step{Name: name, Kind: flow.Kind(options[0]), Timeout: time.Minute, ConfirmTimeout: time.Hour, Sends: 1, Retry: retry, UndoRetry: retry}
		s.Undoable = slices.Contains([]flow.Kind{flow.Local, flow.Remote, flow.External, flow.Child}, s.Kind)
		if *words = (*words)[1:]; len(*words) > 0 && (*words)[0] == "(" {
			for (*words)[0] != ")" {
				*words = (*words)[1:]
				s.Branches = append(s.Branches, parseSteps(words))
			}
			*words = (*words)[1:]
		}
		if s.Branches != nil || s.Kind == flow.Child {
			s.Timeout = 0
		}
		for _, option := range options[1:] {
			setOption(s, option)
		}
		steps = append(steps, s)
	}
	return steps
}

func setOption(s *flow.Step, option string) {
	name, value, _ := strings.Cut(option, "=")
	d, _ := time.ParseDuration(value)
	switch name {
	case "signal":
		s.Signal = value
	case "timeout":
		s.Timeout = d
	case "backoff":
		s.Retry.Backoff = func(failures int) time.Duration { return time.Duration(failures) * d }
	case "sends":
		s.Sends, _ = strconv.Atoi(value)
	case "lapses":
		s.Lapses = true
	case "no-undo":
		s.Undoable = false
	default:
		panic("no such option: " + option)
	}
}

type player struct {
	*flow.Saga
	// sent has the id of each step's last command, and of its undo's.
	sent  map[string]string
	notes []string
}

var outcomes = map[string]flow.Event{
	"done": flow.Done, "refused": flow.Refused, "failed": flow.Failed, "nothing": flow.Skipped, "interrupted": flow.Interrupted,
}

func (p *player) act(words []string) error {
	verb, args := words[0], words[1:]
	m := flow.Message{Subject: flow.Subject(verb), At: p.Now}
	switch verb {
	case "wait":
		d, err := time.ParseDuration(args[0])
		p.Now = p.Now.Add(d)
		return err
	case "deploy": // deploy OPTION, for the first step
		setOption(p.Frames[0].Step, args[0])
		return nil
	case "as-child":
		p.Parent = &flow.Parent{Command: "start"}
		return nil
	case "cancel", "resume", "terminate":
	case "undo":
		m.Name = "undo"
	case "signal": // signal NAME ADDRESS...
		m.Name, m.To, m.Body = args[0], args[1:], []byte("1")
		if len(m.To) == 1 && p.sent[m.To[0]] != "" {
			m.To[0] = p.sent[m.To[0]]
		}
	case "resolve": // resolve STEP [ANSWER]
		if m.Name = args[0]; len(args) > 1 {
			m.Body = []byte(args[1])
		}
	case "reply": // reply [undo] STEP OUTCOME
		m.Name, m.Outcome = p.sent[strings.Join(args[:len(args)-1], " ")], outcomes[args[len(args)-1]]
	case "result": // result STEP CALL OUTCOME
		m.Name, m.Outcome = args[0], outcomes[args[2]]
		m.Call, _ = strconv.Atoi(args[1])
	default:
		return p.perform(verb, args[0])
	}
	p.Receive(m)
	return nil
}

// perform is an engine's work on the step that is due, which the script must name.
func (p *player) perform(verb, address string) error {
	f := p.Next()
	if f == nil || f.Address != address {
		return fmt.Errorf("the step that is due is %+v", f)
	}
	switch verb {
	case "do":
		p.do(f)
	case "fail":
		p.Fail(f, flow.Failed, "")
	case "refuse":
		p.Fail(f, flow.Refused, "")
	case "skip":
		p.Skip(f)
	case "repeat":
		p.Again(f)
	case "reject":
		p.Reject(f, "")
	case "abandon":
		p.Abandon(f)
	case "postpone":
		p.Postpone(f, time.Second)
	case "widen":
		p.Fork(f, slices.Repeat([]*flow.Branch{{}}, 3001))
	case "fork-unkeyed":
		p.Fork(f, []*flow.Branch{{}, {}})
	default:
		return fmt.Errorf("no action is called %q", verb)
	}
	return nil
}

func (p *player) do(f *flow.Frame) {
	switch kind := f.Kind(); {
	case kind == flow.Report:
		p.notes = append(p.notes, fmt.Sprintf("parent's %s is %s", p.Parent.Command, p.Outcome(nil).Outcome))
		p.Done(f)
	case f.Phase == flow.Answered, kind == flow.Local, f.Step.Aside():
		p.Done(f)
	case kind == flow.Remote, kind == flow.Child:
		if p.sent[label(f)] == p.Key(f) {
			p.notes = append(p.notes, "same id")
		}
		p.Send(f)
		p.sent[label(f)] = f.Command
	case kind == flow.External:
		p.Call(f)
		p.sent["key-of-"+label(f)] = p.Key(f)
	case kind == flow.Wait:
		p.Await(f, p.Now.Add(f.Timeout()))
	default:
		p.Fork(f, []*flow.Branch{{Key: "x"}, {Key: "y"}})
	}
}

func label(f *flow.Frame) string {
	if f.Undoing {
		return "undo " + f.Address
	}
	return f.Address
}

func (p *player) follows() string {
	f, told := p.Next(), p.notes
	for _, entry := range p.Log {
		if entry.Event != flow.Started && entry.Event != flow.Done && entry.Event != flow.Signalled {
			if entry.Event != flow.Unused && entry.Event != flow.Won {
				entry.Detail = ""
			}
			told = append(told, entry.String())
		}
	}
	p.Log, p.notes = nil, nil
	last := string(p.Status())
	if wake, wakes := p.Wake(); f != nil {
		last = map[flow.Phase]string{flow.Answered: "record "}[f.Phase] + label(f)
	} else if wakes {
		last += " for " + wake.Sub(p.Now).String()
	}
	if p.Stalled() {
		last += ", stalled"
	}
	return strings.Join(append(told, last), "; ")
}
