package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
)

// ErrChanged means that sagas in flight were started with other steps.
var ErrChanged = errors.New("saga definition does not fit the sagas in flight")

// shapesSQL skips through the index from shape to shape, so that its work does
// not grow with the number of sagas.
const shapesSQL = `WITH RECURSIVE shapes AS (
	(SELECT id, definition, shape, outline FROM inorder.sagas
	 WHERE definition = $1::text AND finished_at IS NULL ORDER BY shape LIMIT 1)
	UNION ALL
	SELECT next.* FROM shapes, LATERAL (
		SELECT id, definition, shape, outline FROM inorder.sagas
		WHERE definition = $1::text AND finished_at IS NULL AND shape > shapes.shape ORDER BY shape LIMIT 1) next)
SELECT id, shape, outline FROM shapes`

// Check returns an [ErrChanged] if an unfinished saga has the name of one of
// the engine's plans, and the steps of none.
func (e *Engine) Check(ctx context.Context) error {
	var statements []pg.Statement
	var misfit error
	for _, plan := range e.plans {
		statements = append(statements, pg.Exec(shapesSQL, plan.Name).Each(func(rows pgx.Rows) error {
			var id, outline string
			var shape int64
			err := rows.Scan(&id, &shape, &outline)
			if err == nil && e.planOf(plan.Name, shape) == nil {
				misfit = fmt.Errorf("%w: %s: saga %q has %s; keep the old definition beside the new one until it has drained",
					ErrChanged, plan.Name, id, difference(outline, plan.Outline))
			}
			return err
		}))
	}
	if err := e.db.Run(ctx, statements...); err != nil {
		return err
	}
	return misfit
}

// difference names the first step at which two outlines part.
func difference(started, defined string) string {
	a, b := strings.Split(started, "\n"), strings.Split(defined, "\n")
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	first := func(lines []string) string {
		if len(lines) == 0 {
			return "no more steps"
		}
		return "step (" + lines[0] + ")"
	}
	return first(a) + " where the definition has " + first(b)
}

const sweepBatch = 500

const sweepSQL = `WITH swept AS (
	DELETE FROM inorder.sagas WHERE id = ANY (ARRAY(
		SELECT id FROM inorder.sagas WHERE finished_at < (SELECT inorder.saga_now() - $1::bigint * interval '1 microsecond')
		ORDER BY finished_at LIMIT $2::integer FOR UPDATE SKIP LOCKED))
	RETURNING id
), history AS (
	DELETE FROM inorder.saga_history WHERE saga_id = ANY (ARRAY(SELECT id FROM swept))
)
SELECT count(*) FROM swept`

// Sweep deletes the sagas that finished longer ago than the retention.
func (e *Engine) Sweep(ctx context.Context) error {
	for swept := sweepBatch; swept == sweepBatch; {
		batch, cancel := context.WithTimeout(ctx, time.Minute)
		err := e.db.Run(batch, pg.Exec(sweepSQL, e.Retention.Microseconds(), sweepBatch).Into(&swept))
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

// keepHouse sweeps, and looks for sagas that an older replica started with
// other steps after this one had checked.
func (e *Engine) keepHouse(ctx context.Context) {
	every := max(e.PollInterval, min(e.Retention, time.Minute))
	for retry.Sleep(ctx, every) {
		checking, cancel := context.WithTimeout(ctx, time.Minute)
		err := errors.Join(e.Check(checking), e.Sweep(ctx))
		if cancel(); err != nil && ctx.Err() == nil {
			e.Logger.WarnContext(ctx, "saga housekeeping", "error", err)
		}
	}
}
