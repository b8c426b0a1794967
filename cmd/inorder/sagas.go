package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/saga"
)

type sagasCmd struct {
	List      sagasListCmd      `cmd:"" help:"List sagas."`
	Show      sagasShowCmd      `cmd:"" help:"Show one saga and its history, and why participants in this database fail on its commands."`
	Signal    sagasSignalCmd    `cmd:"" help:"Send a saga a signal."`
	Cancel    sagasCancelCmd    `cmd:"" help:"Turn a saga back, undoing its steps."`
	Resume    sagasResumeCmd    `cmd:"" help:"Give stuck sagas a fresh set of attempts."`
	MarkDone  sagasMarkDoneCmd  `cmd:"" help:"Say that a stuck step, or a stuck undo, was done by hand."`
	Terminate sagasTerminateCmd `cmd:"" help:"End a saga where it stands, undoing nothing."`
	Erase     sagasEraseCmd     `cmd:"" help:"Remove an ended saga's state, history, commands and replies from this database, for good."`
}

func drawSagas(p *page, sagas ...saga.Info) {
	p.row("ID", "DEFINITION", "STATUS", "STARTED", "AT")
	for _, info := range sagas {
		var at []string
		for _, active := range info.Active {
			step := active.Step
			if active.Undo {
				step = "undo " + step
			}
			if active.LastError != "" {
				step += ": " + active.LastError
			}
			at = append(at, step)
		}
		if info.Problem != "" {
			at = append(at, info.Problem)
		}
		if info.Erased {
			at = append(at, "erased")
		}
		p.row(info.ID, info.Definition, info.Status, info.StartedAt, strings.Join(at, "; "))
	}
}

type sagasListCmd struct {
	Status     string `help:"Only running, compensating, completed, compensated, terminated or stuck."`
	Definition string `help:"Only this definition."`
	Prefix     string `help:"Only ids that begin so."`
	Label      string `placeholder:"NAME=VALUE" help:"Only those with this label."`
	Since      moment `placeholder:"TIME" help:"Only those started since a time (RFC 3339), or for a duration such as 2h."`
	Until      moment `placeholder:"TIME" help:"Only those started before it."`
	Overdue    bool   `help:"Only those that have had work due for over a minute."`
	Blocked    bool   `help:"Only those that the running engines do not know, or cannot read or save."`
	After      string `placeholder:"ID" help:"Start after this id."`
	Limit      int    `default:"100" help:"The most to list, up to 10000."`
}

func (c sagasListCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	sagas, err := a.Sagas().List(ctx, saga.Filter{
		Definition: c.Definition, Status: saga.Status(c.Status), Prefix: c.Prefix, Label: c.Label, Since: c.Since.at, Until: c.Until.at,
		Overdue: c.Overdue, Blocked: c.Blocked, After: c.After, Limit: c.Limit,
	})
	if err != nil {
		return err
	}
	return s.show(append([]saga.Info{}, sagas...), func(p *page) {
		drawSagas(p, sagas...)
		listLimit{c.Limit}.footer(p, len(sagas))
		if len(sagas) > 0 {
			p.line("")
			p.line("For why one waits, and what to run:")
			p.line("    %s", s.inspectCommand(sagas[0].ID))
		}
	})
}

type sagasShowCmd struct {
	ID    string `arg:"" help:"The saga."`
	State bool   `help:"Show its state too, and what was sent and answered. These may hold customers' data."`
}

// shownSaga has no saga if it is another database's, whose commands fail in this one.
type shownSaga struct {
	*saga.RawSaga
	History  []saga.Entry          `json:"history"`
	Failures []saga.CommandFailure `json:"command_failures,omitempty"`
}

func (c sagasShowCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	failures, err := a.Sagas().CommandFailures(ctx, c.ID)
	if err != nil {
		return err
	}
	shown := shownSaga{Failures: failures}
	found, err := a.Sagas().Get(ctx, c.ID)
	if err == nil {
		shown.RawSaga = &found
		shown.History, err = a.Sagas().History(ctx, c.ID)
	}
	if err != nil && (!errors.Is(err, saga.ErrNotFound) || len(failures) == 0) {
		return err
	}
	if !c.State {
		found.State = nil
		for i := range shown.History {
			shown.History[i].Body = ""
		}
	}
	return s.show(shown, shown.draw)
}

func (s shownSaga) draw(p *page) {
	if s.RawSaga == nil {
		p.line("The saga is not in this database, but commands of it have failed here.")
	} else {
		drawSagas(p, s.Info)
		if s.Parent != "" {
			p.table("parent:", s.Parent)
		}
		var labels [][]any
		for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
			labels = append(labels, []any{name, s.Labels[name]})
		}
		p.tableOf(labels, "LABEL", "VALUE")
		p.table("WHEN", "WHAT")
		for _, entry := range s.History {
			p.row(entry.At, strings.TrimSpace(entry.String()+" "+string(entry.Body)))
		}
		if s.State != nil {
			p.table("state:", string(s.State))
		}
	}
	var failures [][]any
	for _, f := range s.Failures {
		failures = append(failures, []any{f.Since, f.Participant, f.Command, f.Attempts, f.Retrying, f.LastError})
	}
	p.tableOf(failures, "SINCE", "PARTICIPANT", "COMMAND", "ATTEMPTS", "RETRYING", "ERROR")
}

type sagasSignalCmd struct {
	ID       string   `arg:"" help:"The saga."`
	Name     string   `arg:"" help:"The signal."`
	Payload  string   `arg:"" optional:"" help:"Its payload, as JSON."`
	To       []string `sep:"none" placeholder:"KEY" help:"The branch that it is for. Repeat this for one inside another."`
	SignalID string   `placeholder:"ID" help:"An id, so that it counts once however often it is sent."`
}

func (c sagasSignalCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	if err := a.Sagas().Signal(ctx, c.ID, c.Name, json.RawMessage(c.Payload), saga.To(c.To...), saga.SignalID(c.SignalID)); err != nil {
		return err
	}
	return s.tally("signalled", 1)
}

// actOnSaga shows a saga and what will become of it, and acts once it has consent.
func actOnSaga(ctx context.Context, s *session, c consent, verb string, info saga.Info, outcome string, act func() error) error {
	plan := func(p *page) {
		drawSagas(p, info)
		p.line("%s", outcome)
	}
	return carryOut(ctx, s, c, verb, []saga.Info{info}, plan, func(saga.Info) error { return act() })
}

type sagasCancelCmd struct {
	ID string `arg:"" help:"The saga."`
	consent
}

func (c sagasCancelCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	found, err := a.Sagas().Get(ctx, c.ID)
	if err != nil {
		return err
	}
	return actOnSaga(ctx, s, c.consent, "cancelled", found.Info, "Unless it is past its point of no return, its steps will be undone.",
		func() error { return a.Sagas().Cancel(ctx, c.ID, c.Note) })
}

// needNote refuses an override that gives no reason, before anybody is asked to confirm it.
func (c consent) needNote() error {
	if strings.TrimSpace(c.Note) == "" && !c.DryRun {
		return errors.New("pass --note, to say what was done or why")
	}
	return nil
}

type sagasMarkDoneCmd struct {
	ID     string `arg:"" help:"The saga."`
	Step   string `arg:"" optional:"" help:"The step, if several are stuck."`
	Answer string `placeholder:"JSON" help:"The reply, result or signal that the step was to record in the state."`
	consent
}

func (c sagasMarkDoneCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	found, err := a.Sagas().Get(ctx, c.ID)
	if err != nil {
		return err
	}
	stuck, err := found.StuckStep(c.Step)
	if err := cmp.Or(err, c.needNote()); err != nil {
		return err
	}
	what := "Step " + stuck.Step
	if stuck.Undo {
		what = "The undo of " + stuck.Step
	}
	return actOnSaga(ctx, s, c.consent, "marked", found.Info, what+" will count as done, and will not be run again.",
		func() error { return a.Sagas().MarkDone(ctx, c.ID, stuck.Step, json.RawMessage(c.Answer), c.Note) })
}

type sagasTerminateCmd struct {
	ID string `arg:"" help:"The saga."`
	consent
}

func (c sagasTerminateCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	found, err := a.Sagas().Get(ctx, c.ID)
	if err := cmp.Or(err, c.needNote()); err != nil {
		return err
	}
	return actOnSaga(ctx, s, c.consent, "terminated", found.Info, "It will end where it stands. What it has done will not be undone.",
		func() error { return a.Sagas().Terminate(ctx, c.ID, c.Note) })
}

type sagasResumeCmd struct {
	ID         string `arg:"" optional:"" help:"The saga. By default, all that are stuck."`
	Definition string `selects:"" help:"Only stuck sagas of this definition."`
}

func (c sagasResumeCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	if c.ID != "" && c.Definition != "" {
		return errors.New("name a saga or pass --definition, not both")
	}
	var err error
	resumed := 1
	if c.ID != "" {
		err = a.Sagas().Resume(ctx, c.ID)
	} else if resumed, err = a.ResumeSagas(ctx, c.Definition); err != nil {
		err = fmt.Errorf("after resuming %d: %w", resumed, err)
	} else if resumed == 0 {
		err = errors.New("no such saga is stuck")
	}
	if err != nil {
		return err
	}
	return s.tally("resumed", resumed)
}
