package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/saga"
)

type sagasCmd struct {
	List   sagasListCmd   `cmd:"" help:"List sagas."`
	Show   sagasShowCmd   `cmd:"" help:"Show one saga and its history."`
	Signal sagasSignalCmd `cmd:"" help:"Send a saga a signal."`
	Cancel sagasCancelCmd `cmd:"" help:"Turn a saga back, undoing its steps."`
	Resume sagasResumeCmd `cmd:"" help:"Give stuck sagas a fresh set of attempts."`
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
		p.row(info.ID, info.Definition, info.Status, info.StartedAt, strings.Join(at, "; "))
	}
}

type sagasListCmd struct {
	Status     string `help:"Only running, compensating, completed, compensated or stuck."`
	Definition string `help:"Only this definition."`
	After      string `placeholder:"ID" help:"Start after this id."`
	Limit      int    `default:"100" help:"The most to list, up to 10000."`
}

func (c sagasListCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	sagas, err := a.Sagas().List(ctx, saga.Filter{Definition: c.Definition, Status: saga.Status(c.Status), After: c.After, Limit: c.Limit})
	if err != nil {
		return err
	}
	return s.show(append([]saga.Info{}, sagas...), func(p *page) {
		drawSagas(p, sagas...)
		listLimit{c.Limit}.footer(p, len(sagas))
	})
}

type sagasShowCmd struct {
	ID    string `arg:"" help:"The saga."`
	State bool   `help:"Show its state too, which may hold customers' data."`
}

func (c sagasShowCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	found, err := a.Sagas().Get(ctx, c.ID)
	if err != nil {
		return err
	}
	history, err := a.Sagas().History(ctx, c.ID)
	if err != nil {
		return err
	}
	if !c.State {
		found.State = nil
	}
	return s.show(struct {
		saga.RawSaga
		History []saga.Entry `json:"history"`
	}{found, history}, func(p *page) {
		drawSagas(p, found.Info)
		p.table("WHEN", "WHAT")
		for _, entry := range history {
			p.row(entry.At, entry)
		}
		if c.State {
			p.table("state:", string(found.State))
		}
	})
}

type sagasSignalCmd struct {
	ID      string `arg:"" help:"The saga."`
	Name    string `arg:"" help:"The signal."`
	Payload string `arg:"" optional:"" help:"Its payload, as JSON."`
}

func (c sagasSignalCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	if err := a.Sagas().Signal(ctx, c.ID, c.Name, json.RawMessage(c.Payload)); err != nil {
		return err
	}
	return s.tally("signalled", 1)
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
	plan := func(p *page) {
		drawSagas(p, found.Info)
		p.line("Unless it is past its point of no return, its steps will be undone.")
	}
	return carryOut(ctx, s, c.consent, "cancelled", []saga.Info{found.Info}, plan,
		func(info saga.Info) error { return a.CancelSaga(ctx, info.ID, c.Note) })
}

type sagasResumeCmd struct {
	ID         string `arg:"" optional:"" help:"The saga. By default, all that are stuck."`
	Definition string `help:"Only stuck sagas of this definition."`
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
	}
	if err != nil {
		return err
	}
	return s.tally("resumed", resumed)
}
