package saga

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
	"github.com/inorder/inorder/saga/internal/wire"
)

// Start adds a saga to tx. It runs if, and only if, tx commits.
//
// The id, of at most 255 bytes, is unique in the schema. If a saga of any version
// of this definition has it, Start changes nothing and returns false, so it is
// safe to repeat until that saga is swept. If another kind has it, Start returns
// [ErrIDTaken].
func (d *Definition[S]) Start(ctx context.Context, tx pgx.Tx, client *Client, id string, initial S) (started bool, err error) {
	plan := engine.PlanOf(d)
	if !wire.IsID(id) {
		return false, fmt.Errorf("start %s: id must be 1 to %d bytes of UTF-8 without NUL", plan.Name, wire.MaxIDBytes)
	}
	stored, err := state.Encode(initial)
	if err != nil {
		return false, fmt.Errorf("start %s: %w", plan.Name, err)
	}
	const start = `SELECT inorder.saga_start($1::text, $2::text, $3::bigint, $4::text, $5::boolean, $6::text,
		nullif($7::text, 'null')::jsonb)`
	trace, _ := json.Marshal(telemetry.Inject(ctx)) // It is a map of strings.
	var holder *string
	committed := plan.Steps[0].Kind == flow.NoReturn
	err = tx.QueryRow(ctx, client.db.Schema.SQL(start), id, plan.Name, plan.Shape, plan.Outline, committed, string(stored), string(trace)).
		Scan(&holder)
	if err != nil {
		return false, fmt.Errorf("start %s: %w", plan.Name, client.db.Schema.Explain(err))
	}
	if holder != nil {
		return false, d.owns(id, *holder)
	}
	client.bell.Ring()
	return true, nil
}

var version = regexp.MustCompile(`[._ -][vV]\d+(\.\d+)*$`)

// owns returns an error unless definition names a version of d.
func (d *Definition[S]) owns(id, definition string) error {
	if definition != d.Name() && version.ReplaceAllString(definition, "") != version.ReplaceAllString(d.Name(), "") {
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
	s, err := state.Decode[S](raw.State)
	return Saga[S]{Info: raw.Info, State: s}, err
}
