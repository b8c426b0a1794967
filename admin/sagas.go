package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/saga"
)

// Sagas returns the client that lists, shows, signals and resumes the schema's sagas.
func (a *Admin) Sagas() *saga.Client { return a.sagas }

// CancelSaga is [saga.Client.Cancel], with an entry in the audit log.
func (a *Admin) CancelSaga(ctx context.Context, id, note string) error {
	return a.audited(ctx, a.entry("cancel saga", id, "", note), func() error {
		return a.sagas.Cancel(ctx, id, note)
	})
}

// ResumeSagas resumes the stuck sagas of a definition, or of all for "", and returns their number.
func (a *Admin) ResumeSagas(ctx context.Context, definition string) (resumed int, err error) {
	for filter := (saga.Filter{Definition: definition, Status: saga.Stuck}); ; {
		stuck, err := a.sagas.List(ctx, filter)
		if err != nil || len(stuck) == 0 {
			return resumed, err
		}
		for _, info := range stuck {
			if err := a.sagas.Resume(ctx, info.ID); err == nil {
				resumed++
			} else if !errors.Is(err, saga.ErrNotStuck) {
				return resumed, err
			}
			filter.After = info.ID
		}
	}
}

// countedSagas bounds the sagas read of each shape of a definition, and the stuck ones read.
const countedSagas = 10_000

const overdueSQL = `due_at < (SELECT inorder.saga_now() - interval '1 minute')`

// Each shape's sagas are read in the order that they are due, so overdue ones
// come first. Stuck ones may come last, but have an index of their own.
const countSagasSQL = `
	WITH RECURSIVE shapes AS (
		(SELECT definition, shape FROM inorder.sagas WHERE finished_at IS NULL ORDER BY definition, shape LIMIT 1)
		UNION ALL
		SELECT next.* FROM shapes s, LATERAL (
			SELECT definition, shape FROM inorder.sagas WHERE finished_at IS NULL AND (definition, shape) > (s.definition, s.shape)
			ORDER BY definition, shape LIMIT 1) next
	), stuck AS (SELECT definition FROM inorder.sagas WHERE status = 'stuck' ORDER BY id LIMIT $1::bigint + 1)
	SELECT definition, sum(running)::bigint, sum(compensating)::bigint,
	       greatest(sum(t.stuck), (SELECT count(*) FROM stuck WHERE definition = s.definition))::bigint,
	       sum(overdue)::bigint, max(sagas) > $1::bigint
	FROM shapes s, LATERAL (
		SELECT count(*), count(*) FILTER (WHERE status = 'running'), count(*) FILTER (WHERE status = 'compensating'),
		       count(*) FILTER (WHERE status = 'stuck'), count(*) FILTER (WHERE ` + overdueSQL + `)
		FROM (SELECT status, due_at FROM inorder.sagas WHERE finished_at IS NULL AND definition = s.definition AND shape = s.shape
		      ORDER BY due_at LIMIT $1::bigint + 1) first
	) t(sagas, running, compensating, stuck, overdue)
	GROUP BY definition ORDER BY definition`

var estimateSagasSQL = `
	SELECT definition, sum(weight * (status = 'running')::integer)::bigint, sum(weight * (status = 'compensating')::integer)::bigint,
	       sum(weight * (status = 'stuck')::integer)::bigint, coalesce(sum(weight) FILTER (WHERE ` + overdueSQL + `), 0)::bigint
	FROM ` + sampleSQL("inorder.sagas", sampledPages) + ` WHERE finished_at IS NULL AND definition = ANY ($1::text[]) GROUP BY 1`

// countSagas is [saga.Client.InFlight] with a bound on its work.
func (a *Admin) countSagas(ctx context.Context, s *Status) error {
	var many []string
	s.Sagas = []saga.Count{}
	err := a.db.Run(ctx, pg.Exec(countSagasSQL, countedSagas).Each(func(rows pgx.Rows) error {
		var c saga.Count
		var cut bool
		err := rows.Scan(&c.Definition, &c.Running, &c.Compensating, &c.Stuck, &c.Overdue, &cut)
		if s.Sagas = append(s.Sagas, c); cut {
			many = append(many, c.Definition)
		}
		return err
	}))
	if s.SagasEstimated = len(many) > 0; err != nil || !s.SagasEstimated {
		return err
	}
	return a.db.Run(ctx, pg.Exec(estimateSagasSQL, many).Each(func(rows pgx.Rows) error {
		sampled, err := pgx.RowToStructByPos[saga.Count](rows)
		if err != nil {
			return err
		}
		c := &s.Sagas[slices.IndexFunc(s.Sagas, func(c saga.Count) bool { return c.Definition == sampled.Definition })]
		c.Running, c.Compensating = max(c.Running, sampled.Running), max(c.Compensating, sampled.Compensating)
		// Below the bound, these two are exact.
		if c.Stuck > countedSagas {
			c.Stuck = max(c.Stuck, sampled.Stuck)
		}
		if c.Overdue > countedSagas {
			c.Overdue = max(c.Overdue, sampled.Overdue)
		}
		return nil
	}))
}

const sampledPages = 400

// sampleSQL returns a FROM clause for some pages of a table, as t, each row of
// which stands for s.weight rows. It goes by the table's size, since statistics
// may be stale, and takes the same pages each time, so that a trend is smooth.
func sampleSQL(table string, pages int) string {
	return fmt.Sprintf(`
		(SELECT greatest(pg_relation_size(tableoid) / current_setting('block_size')::float8 / %[2]d, 1) AS weight
		 FROM %[1]s LIMIT 1) s,
		LATERAL (SELECT * FROM %[1]s TABLESAMPLE SYSTEM (100 / s.weight) REPEATABLE (0)) t`, table, pages)
}

func (a *Admin) sagaFindings(s *Status) (found []Finding) {
	for _, c := range s.Sagas {
		which := "--definition=" + c.Definition
		if c.Stuck > 0 {
			found = append(found, NewFinding("saga_stuck", count(int64(c.Stuck), "saga")+" of "+c.Definition+" stuck",
				a.run("", "sagas", "list", "--status", "stuck", which)))
		}
		if c.Overdue > 0 {
			found = append(found, NewFinding("saga_overdue", count(int64(c.Overdue), "saga")+" of "+c.Definition+" that no engine is advancing",
				a.run("", "sagas", "list", which)))
		}
	}
	return found
}
