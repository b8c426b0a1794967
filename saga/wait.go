package saga

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// Wait is a step that waits for a signal or for time to pass, for days if need
// be. Set one of For, Sleep and Until.
type Wait[S any] struct {
	Name string
	// For is the signal to wait for. One that came early is taken at once.
	For Receiver[S]
	// Timeout is how long to wait for the signal. The default is 7 days.
	Timeout time.Duration
	// OnTimeout, if set, lets the saga go on without the signal by returning nil.
	// Otherwise a timeout turns the saga back.
	OnTimeout func(*S) error

	// Sleep is how long to wait.
	Sleep time.Duration
	// Until says when to go on, by the database's clock.
	Until func(S) time.Time

	// Undo, if set, runs as a [Local] step's does if the saga turns back after the wait.
	Undo func(ctx context.Context, tx *Tx, state *S) error
	// When, if set, must hold or the step is skipped.
	When  func(S) bool
	Retry Retry
}

// Receiver is what [Receive] returns.
type Receiver[S any] struct {
	signal string
	form   *state.Form
	reads  string
	record engine.Record
	// records means that the author gave a function.
	records bool
	lossy   error
}

// register makes the signal, if there is one, known to the definition, and returns its name.
func (r Receiver[S]) register(c *compiler) string {
	if r.signal != "" {
		c.types.Signals[r.signal] = r.form
		c.need(r.lossy == nil, "", fmt.Sprintf("signal %q: %v", r.signal, r.lossy))
	}
	return r.signal
}

const defaultSignalTimeout = 7 * 24 * time.Hour

// Receive gives the signal's value to record, which may be nil, and may
// [Refuse]. A value that is not a T is noted in the history, and the wait goes on.
func Receive[S, T any](signal Signal[T], record func(*S, T) error) Receiver[S] {
	records := record != nil
	if !records {
		record = func(*S, T) error { return nil }
	}
	return Receiver[S]{signal.name, signal.body.form(), signal.body.contentType(), recording(signal.body.read, record), records, signal.body.lossy()}
}

func (w Wait[S]) compile(c *compiler, _ *S) *flow.Step {
	signal, sleep, until := w.For.signal != "", w.Sleep != 0, w.Until != nil
	c.need(signal != (sleep || until) && (!sleep || !until), w.Name, "set exactly one of For, Sleep and Until")
	c.need(signal || w.Timeout == 0 && w.OnTimeout == nil, w.Name, "Timeout and OnTimeout go with For")

	do := engine.Action{Reads: w.For.reads, Record: func(ctx context.Context, sagaID string, stored, answer []byte) ([]byte, error) {
		switch {
		case answer != nil:
			return w.For.record(ctx, sagaID, stored, answer)
		case w.OnTimeout != nil:
			return state.Update(stored, w.OnTimeout)
		}
		return stored, nil
	}}
	if until {
		do.Until = reading(func(s S) (time.Time, error) {
			at := w.Until(s).UTC()
			_, err := at.MarshalJSON() // It fails beyond year 9999.
			return at, err
		})
	}
	step := flow.Step{
		Name: w.Name, Kind: flow.Wait, Undoable: w.Undo != nil, Signal: w.For.register(c),
		Timeout: cmp.Or(c.time(w.Name, "Sleep", w.Sleep, 0), c.time(w.Name, "Timeout", w.Timeout, defaultSignalTimeout)),
		Lapses:  !signal || w.OnTimeout != nil,
	}
	return add(c, step, w.When, w.Retry, engine.Code{Do: do, Undo: localAction(w.Undo), Records: w.For.records})
}
