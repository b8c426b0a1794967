package saga

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
	"github.com/inorder/inorder/saga/internal/wire"
)

// StartOption is [Labels], or what [Signal.With] returns.
type StartOption interface{ apply(*startOptions) }

type startOptions struct {
	labels  Labels
	signals []startSignal
}

// Labels are names and values to find a saga by, such as its customer. They are
// set when it starts. There are at most 16, each value of at most 255 bytes.
type Labels map[string]string

func (l Labels) apply(o *startOptions) { maps.Copy(o.labels, l) }

func (l Labels) check() error {
	if len(l) > 16 {
		return fmt.Errorf("there are %d labels; the limit is 16", len(l))
	}
	for name, value := range l {
		if !isName(name) {
			return fmt.Errorf("label %.80q %s", name, nameRule)
		}
		if value != "" && !wire.IsID(value) {
			return fmt.Errorf("the value of label %s must be at most %d bytes of UTF-8 without NUL", name, wire.MaxIDBytes)
		}
	}
	return nil
}

type startSignal struct {
	name string
	send func(ctx context.Context, client *Client, id string) error
}

func (s startSignal) apply(o *startOptions) { o.signals = append(o.signals, s) }

// With has [Definition.Start] send the signal: to the saga that it starts, or else to
// the one that has the id. If Start returns an error, roll its transaction back.
func (s Signal[T]) With(value T, options ...SignalOption) StartOption {
	return startSignal{s.name, func(ctx context.Context, client *Client, id string) error {
		return s.Send(ctx, client, id, value, options...)
	}}
}

// Start adds a saga to tx. It runs if, and only if, tx commits.
//
// The id, of at most 255 bytes, is unique in the schema. If a saga of any version
// of this definition has it, Start starts nothing and returns false, so it is
// safe to repeat until that saga is swept. If another kind has it, Start returns
// [ErrIDTaken].
func (d *Definition[S]) Start(ctx context.Context, tx pgx.Tx, client *Client, id string, initial S, options ...StartOption) (started bool, err error) {
	o := startOptions{labels: Labels{}}
	for _, option := range options {
		option.apply(&o)
	}
	saga, err := d.newSaga(ctx, id, initial, o)
	var holder string
	if err == nil {
		holder, err = saga.Start(ctx, tx, client.db.Schema)
	}
	if err != nil {
		return false, fmt.Errorf("start %s: %w", d.Name(), err)
	}
	if started = holder == ""; started {
		client.Wake()
	} else if err := d.owns(id, holder); err != nil {
		return false, err
	}
	for _, signal := range o.signals {
		if err := signal.send(ctx, client.In(tx), id); err != nil {
			return started, err
		}
	}
	return started, nil
}

func (d *Definition[S]) newSaga(ctx context.Context, id string, initial S, o startOptions) (store.NewSaga, error) {
	plan := engine.PlanOf(d)
	stored, err := state.Encode(initial)
	if !wire.IsID(id) {
		err = fmt.Errorf("id must be 1 to %d bytes of UTF-8 without NUL", wire.MaxIDBytes)
	}
	for _, signal := range o.signals {
		if _, known := plan.Signals[signal.name]; !known {
			err = fmt.Errorf("%w: %s", ErrUnknownSignal, signal.name)
		}
	}
	return store.NewSaga{
		SagaDefinition: plan.Stored(), ID: id, State: string(stored), Committed: plan.Steps[0].Kind == flow.NoReturn,
		Trace: telemetry.Inject(ctx), Labels: o.labels,
	}, cmp.Or(err, o.labels.check())
}

var version = regexp.MustCompile(`[._ -][vV]\d+(\.\d+)*$`)

func unversioned(definition string) string { return version.ReplaceAllString(definition, "") }

// owns returns an error unless definition names a version of d.
func (d *Definition[S]) owns(id, definition string) error {
	if definition != d.Name() && unversioned(definition) != unversioned(d.Name()) {
		return fmt.Errorf("%w: %q is a %s, not a %s", ErrIDTaken, id, definition, d.Name())
	}
	return nil
}

// Get is [Client.Get] with the state decoded. It reads a saga of any version of d.
func (d *Definition[S]) Get(ctx context.Context, client *Client, id string) (Saga[S], error) {
	return d.typed(client.Get(ctx, id))
}

// Wait is [Client.Wait] with the state decoded.
func (d *Definition[S]) Wait(ctx context.Context, client *Client, id string) (Saga[S], error) {
	return d.typed(client.Wait(ctx, id))
}

func (d *Definition[S]) typed(raw RawSaga, err error) (Saga[S], error) {
	if err == nil {
		err = d.owns(raw.ID, raw.Definition)
	}
	if err != nil {
		return Saga[S]{}, err
	}
	if raw.Erased {
		return Saga[S]{Info: raw.Info}, fmt.Errorf("%w: %q", ErrErased, raw.ID)
	}
	s, err := state.Decode[S](raw.State)
	return Saga[S]{Info: raw.Info, State: s}, err
}
