package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Timeline is what one database knows of a [Subject]. It has no payloads, and no saga's state.
type Timeline struct {
	Subject
	// Saga is nil unless this database runs it. Waits are what its steps need from others.
	Saga  *saga.Info     `json:"saga"`
	Waits []saga.Awaited `json:"waits"`
	// Aggregates are those with the id, and then the streams of the saga's commands and replies.
	Aggregates []Inspection `json:"aggregates"`
	// Moments are the last 500, oldest first, and Earlier counts the others.
	Moments []Moment `json:"moments"`
	Earlier int      `json:"earlier"`
	// Partial means that there may be more streams or commands than were read. Those in trouble are read first.
	Partial bool `json:"partial"`
	// Findings say why it is waiting and what to run.
	Findings []Finding `json:"findings"`
}

const (
	listedMoments    = 500
	listedAggregates = 50
	// listedFindings keeps a saga with thousands of branches legible.
	listedFindings = 20
)

// Timeline tells what happened to a subject, and why it is waiting. If this database
// knows nothing of it, the error is [ErrUnknownAggregate].
func (a *Admin) Timeline(ctx context.Context, subject Subject) (Timeline, error) {
	t := Timeline{Subject: subject, Waits: []saga.Awaited{}, Moments: []Moment{}, Findings: []Finding{}}
	var err error
	switch {
	case !pg.IsText(subject.Type) || !pg.IsText(subject.ID):
	case subject.Type == "":
		err = a.readAllWithID(ctx, &t)
	default:
		t.Aggregates = make([]Inspection, 1)
		t.Aggregates[0], err = a.Inspect(ctx, outbox.Aggregate(subject))
	}
	if err != nil {
		return Timeline{}, err
	}
	if t.Saga == nil && len(t.Aggregates)+len(t.Moments) == 0 {
		return Timeline{}, fmt.Errorf("%w or saga %.80q in schema %q", ErrUnknownAggregate, subject.ID, a.db.Schema.Name())
	}
	t.gather()
	return t, nil
}

func (a *Admin) readAllWithID(ctx context.Context, t *Timeline) error {
	instances, err := a.readSaga(ctx, t)
	if errors.Is(err, saga.ErrNotFound) {
		instances, err = a.readCommands(ctx, t)
	}
	if err != nil {
		return err
	}
	failures, err := a.sagas.CommandFailures(ctx, t.ID)
	if err != nil {
		return err
	}
	t.Moments = append(t.Moments, failureMoments(failures)...)

	var f store.Finds
	statements, prefixes := []pg.Statement{f.WithID([]string{t.ID})}, map[string]bool{}
	for _, instance := range instances {
		if len(instance) > store.SharedByStreams {
			prefixes[instance[:store.SharedByStreams]] = true
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(prefixes)) {
		statements = append(statements, f.Beginning(prefix, listedAggregates+1))
	}
	if err := a.db.Run(ctx, statements...); err != nil {
		return err
	}
	var aggregates []outbox.Aggregate
	for _, row := range f.Rows {
		switch aggregate := (outbox.Aggregate{Type: row.Type, ID: row.ID}); {
		case row.Type == "" || slices.Contains(aggregates, aggregate):
		case len(aggregates) == listedAggregates:
			t.Partial = true
		default:
			aggregates = append(aggregates, aggregate)
		}
	}
	t.Aggregates, err = a.inspectAll(ctx, aggregates...)
	return err
}

// readSaga reads a saga of this database, and returns the instance that names its streams.
func (a *Admin) readSaga(ctx context.Context, t *Timeline) (instances []string, err error) {
	found, err := a.sagas.Get(ctx, t.ID)
	if err != nil {
		return nil, err
	}
	var (
		instance         string
		overdue, blocked bool
	)
	history, historyErr := a.sagas.History(ctx, t.ID)
	waits, waitsErr := a.sagas.Awaits(ctx, t.ID)
	if err := errors.Join(historyErr, waitsErr, a.db.Run(ctx, store.SagaStanding(t.ID, &instance, &overdue, &blocked))); err != nil {
		return nil, err
	}
	t.Saga, t.Waits, t.Moments = &found.Info, append(t.Waits, waits...), sagaMoments(found.Info, history)
	t.Findings = append(t.Findings, a.ExplainSaga(found.Info)...)
	if blocked && found.Problem == "" {
		t.Findings = append(t.Findings, a.blocked(found.Info))
	} else if overdue && !blocked {
		t.Findings = append(t.Findings, NewFinding("saga_overdue", "no engine has advanced the saga for over a minute",
			Advice{Words: "start a replica that runs " + found.Definition + "; if one runs, raise its MaxCalls, or see that its replies are read"}))
	}
	return []string{instance}, nil
}

// readCommands reads what the participants here have of another database's saga, and returns the instances of its streams.
func (a *Admin) readCommands(ctx context.Context, t *Timeline) (instances []string, err error) {
	var commands store.CommandsOf
	if err := a.db.Run(ctx, commands.Read(t.ID)...); err != nil {
		return nil, err
	}
	instances = slices.Concat(commands.ParkedIn, column(commands.Taken, func(c store.TakenCommand) string { return c.Instance }))
	// With no command found, the id is most likely only an aggregate's.
	t.Partial, t.Moments = commands.Partial && len(instances) > 0, column(commands.Taken, takenMoment)
	return instances, nil
}

// gather adds the aggregates' moments and findings, and puts all in order.
func (t *Timeline) gather() {
	told := map[string]bool{}
	for _, in := range t.Aggregates {
		t.Moments = append(t.Moments, in.moments()...)
		for _, f := range in.Findings {
			if told[f.What+f.Do] { // Such as that no relay is alive.
				continue
			}
			if told[f.What+f.Do] = true; t.Type == "" {
				f.What = in.name() + ": " + f.What
			}
			t.Findings = append(t.Findings, f)
		}
	}
	for _, wait := range t.Waits {
		if wait.Participant != "" && !told[wait.Participant] {
			told[wait.Participant] = true
			t.Findings = append(t.Findings, explainWait(t.ID, wait))
		}
	}
	t.Findings = t.Findings[:min(len(t.Findings), listedFindings)]
	slices.SortStableFunc(t.Moments, func(a, b Moment) int { return a.At.Compare(b.At) })
	t.Earlier = max(len(t.Moments)-listedMoments, 0)
	t.Moments = t.Moments[t.Earlier:]
}
