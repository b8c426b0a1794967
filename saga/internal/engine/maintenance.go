package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga/internal/flow"
)

// ErrChanged means that sagas in flight were started with other steps.
var ErrChanged = errors.New("saga definition does not fit the sagas in flight")

// Stored returns the plan as the database keeps it.
func (p *Plan) Stored() store.SagaDefinition {
	steps, _ := json.Marshal(p.Steps) // Both are plain data.
	signals, _ := json.Marshal(p.Signals)
	return store.SagaDefinition{Name: p.Name, Shape: p.Shape, Steps: string(steps), Signals: string(signals)}
}

// Check returns an [ErrChanged] if an unfinished saga has the name of one of
// the engine's plans, and the steps of none.
func (e *Engine) Check(ctx context.Context) (misfit error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := e.db.Run(ctx, store.ShapesInFlight(func(id string, started store.SagaDefinition) error {
		i := slices.IndexFunc(e.plans, func(p *Plan) bool { return p.Name == started.Name })
		if i < 0 || e.planOf(started.Name, started.Shape) != nil {
			return nil
		}
		var steps []*flow.Step
		err := json.Unmarshal([]byte(started.Steps), &steps)
		misfit = fmt.Errorf("%w: %s: saga %q has %s; keep the old definition beside the new one until it has drained",
			ErrChanged, started.Name, id, difference(flow.Lines(steps), flow.Lines(e.plans[i].Steps)))
		return err
	}))
	return errors.Join(err, misfit)
}

// difference names the first step at which two outlines part.
func difference(started, defined []string) string {
	for len(started) > 0 && len(defined) > 0 && started[0] == defined[0] {
		started, defined = started[1:], defined[1:]
	}
	first := func(lines []string) string {
		if len(lines) == 0 {
			return "no more steps"
		}
		return "step (" + lines[0] + ")"
	}
	return first(started) + " where the definition has " + first(defined)
}

// Sweep deletes the sagas that finished longer ago than the database's policy keeps them.
func (e *Engine) Sweep(ctx context.Context) error {
	const batch = 500
	for swept := batch; swept == batch; {
		bounded, cancel := context.WithTimeout(ctx, time.Minute)
		err := e.db.Run(bounded, store.SweepSagas(batch, &swept))
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

// An engine reports every few seconds, and counts as running for a term after that.
const (
	reportEvery = 5 * time.Second
	reportTerm  = 30 * time.Second
)

// maintain tells the database of this engine until ctx ends, and sweeps.
func (e *Engine) maintain(ctx context.Context) {
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	defer e.reported.Store(nil)
	for failures := 1; !e.note(ctx, e.register(ctx)); failures++ {
		if !retry.Sleep(ctx, retry.Delay(failures, 50*time.Millisecond, time.Second)) {
			return
		}
	}
	sweeping.Go(func() { // Only now, or it would go by a retention shorter than its own.
		for again := true; again; again = retry.Sleep(ctx, time.Minute) {
			e.attempts.forgetOld()
			// An older replica may have started sagas with other steps since this one checked.
			if err := errors.Join(e.Check(ctx), e.Sweep(ctx)); err != nil && ctx.Err() == nil {
				e.Logger.WarnContext(ctx, "saga maintenance failed; will retry", "error", err)
			}
		}
	})
	for pause := reportEvery; retry.Sleep(ctx, pause); {
		if pause = reportEvery; !e.note(ctx, e.reportAlive(ctx)) {
			pause = time.Second
		}
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = e.Pool.Run(leaving, store.ForgetEngines(e.id)) // Failing that, its term runs out.
}

// register states the engine's retention and its definitions.
func (e *Engine) register(ctx context.Context) error {
	policy, err := store.StatePolicy(ctx, e.Pool, store.Policy{SagaRetention: e.Retention})
	names := make([]string, len(e.plans))
	for i, plan := range e.plans {
		if names[i] = plan.Name; err == nil {
			err = e.Pool.Run(ctx, store.StateDefinition(plan.Stored()))
		}
	}
	if err != nil {
		return err
	}
	retention := store.RetentionText(policy.SagaRetention)
	e.Logger.InfoContext(ctx, "saga engine started", "definitions", names, "workers", e.Pool.Size(), "reply_topic", e.ReplyTopic, "retention", retention)
	return e.reportAlive(ctx)
}

func (e *Engine) reportAlive(ctx context.Context) error {
	names, shapes := make([]string, len(e.plans)), make([]int64, len(e.plans))
	for i, plan := range e.plans {
		names[i], shapes[i] = plan.Name, plan.Shape
	}
	// A stop must not cut it, or it could commit after the engine has been forgotten.
	return e.Pool.Run(context.WithoutCancel(ctx), store.ReportEngine(e.id, names, shapes, reportTerm))
}

// note keeps the outcome of a report for Health, and returns whether it succeeded.
func (e *Engine) note(ctx context.Context, err error) bool {
	if before := e.reported.Swap(&err); err != nil && ctx.Err() == nil && (before == nil || *before == nil) {
		e.Logger.WarnContext(ctx, "saga engine cannot report to the database; will retry", "error", err)
	}
	return err == nil
}

// Health returns nil if the engine is running and could write to the database when it last tried.
func (e *Engine) Health() error {
	switch reported := e.reported.Load(); {
	case e.since.Load() == nil || reported == nil:
		return errors.New("the saga engine is not running")
	case *reported != nil:
		return fmt.Errorf("the database is failing: %w", *reported)
	}
	return nil
}
