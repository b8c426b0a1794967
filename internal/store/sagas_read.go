package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// sagaOverdueSQL is whether a saga has had work due for over a minute. Putting work off moves due_at, and sets stalled_at.
const sagaOverdueSQL = `least(due_at, stalled_at) < (SELECT inorder.saga_now() - interval '1 minute')`

// SagaInfo is where a saga stands.
type SagaInfo struct {
	ID, Definition, Status, Problem string
	Committed, Erased               bool
	StartedAt                       time.Time
	FinishedAt                      *time.Time
	Labels                          map[string]string
	Progress                        string
	// Branches holds the parts whose names start with [BranchPart].
	Branches map[string]string
}

// BranchPart starts the name of a part that holds a branch's progress.
const BranchPart = "branch "

const sagaInfoColumns = `id, definition, status, coalesce(problem, ''), committed, erased, started_at, finished_at, labels::text, progress,
	CASE WHEN has_parts THEN inorder.saga_parts_named(id, '` + BranchPart + `') END`

func scanSagaInfo(row pgx.Row, more ...any) (s SagaInfo, err error) {
	var labels, branches []byte
	columns := []any{&s.ID, &s.Definition, &s.Status, &s.Problem, &s.Committed, &s.Erased, &s.StartedAt, &s.FinishedAt, &labels, &s.Progress, &branches}
	if err = row.Scan(append(columns, more...)...); err == nil && labels != nil {
		err = json.Unmarshal(labels, &s.Labels)
	}
	if err == nil && branches != nil {
		err = json.Unmarshal(branches, &s.Branches)
	}
	return s, err
}

// GetSaga returns a saga and its state, or [pgx.ErrNoRows]. It is one statement with
// no transaction around it, since callers poll with it.
func GetSaga(ctx context.Context, q Querier, schema pg.Schema, id string) (s SagaInfo, state string, err error) {
	s, err = scanSagaInfo(q.QueryRow(ctx, schema.SQL(`SELECT `+sagaInfoColumns+`, state FROM inorder.saga_get($1::text)`), id), &state)
	return s, state, schema.Explain(err)
}

// HoldSaga locks a saga, if there is one, until the transaction ends.
func HoldSaga(id string) pg.Statement {
	return pg.Exec(`SELECT FROM inorder.saga_lock_by_id($1::text)`, id)
}

// SagaFilter selects sagas. Empty fields select all.
type SagaFilter struct {
	Definition, Status, Prefix, After string
	Label, Value                      string
	Since, Until                      time.Time
	Overdue, Blocked                  bool
	Limit                             int
}

// ListSagas calls each with a page of sagas, in order of id.
func ListSagas(f SagaFilter, each func(SagaInfo) error) pg.Statement {
	s := pg.Exec(`SELECT ` + sagaInfoColumns + ` FROM `)
	arg := func(value any, sqlType string) string {
		s.Args = append(s.Args, value)
		return fmt.Sprintf(`$%d::%s`, len(s.Args), sqlType)
	}
	from, key, where := `inorder.sagas s`, `id`, []string{}
	switch {
	case f.Label != "":
		from, key = `inorder.saga_labels l, LATERAL (SELECT * FROM inorder.sagas WHERE id = l.saga_id OFFSET 0) s`, `l.saga_id`
		where = append(where, `l.name = `+arg(f.Label, "text"), `l.value = `+arg(f.Value, "text"))
	case f.Overdue || f.Blocked: // In order of id, it would read the finished ones too.
		from = `(SELECT * FROM inorder.sagas WHERE finished_at IS NULL OFFSET 0) s`
	}
	where = append(where, key+` > `+arg(f.After, "text"))
	if f.Prefix != "" {
		prefix := arg(f.Prefix, "text")
		where = append(where, key+` >= `+prefix, key+` <= `+prefix+` || repeat(U&'\+10FFFF', 64)`)
	}
	if f.Definition != "" {
		where = append(where, `definition = `+arg(f.Definition, "text"))
	}
	if f.Status == "stuck" {
		where = append(where, `status = 'stuck'`) // Only a constant can use the partial index.
	} else if f.Status != "" {
		where = append(where, `status = `+arg(f.Status, "text"))
	}
	if !f.Since.IsZero() {
		where = append(where, `started_at >= `+arg(f.Since, "timestamptz"))
	}
	if !f.Until.IsZero() {
		where = append(where, `started_at < `+arg(f.Until, "timestamptz"))
	}
	if f.Overdue {
		where = append(where, sagaOverdueSQL)
	}
	if f.Blocked {
		where = append(where, sagaBlockedSQL)
	}
	s.SQL += from + ` WHERE ` + strings.Join(where, ` AND `)
	return limited(s, key, f.Limit).Each(func(rows pgx.Rows) error {
		info, err := scanSagaInfo(rows)
		if err != nil {
			return err
		}
		return each(info)
	})
}

// sagaBlockedSQL is whether the running engines are known to be unable to advance the unfinished saga s.
const sagaBlockedSQL = `(finished_at IS NULL AND (problem IS NOT NULL OR ` + sagaUnknownSQL + `))`

// SagaCount is the unfinished sagas of one definition.
type SagaCount struct {
	Definition                                     string
	Running, Compensating, Stuck, Overdue, Blocked int
}

// sagaCounts returns the columns of a [SagaCount] over sagas s, each of which counts for weight.
func sagaCounts(weight string) string {
	columns := `definition`
	for _, condition := range []string{`status = 'running'`, `status = 'compensating'`, `status = 'stuck'`, sagaOverdueSQL, sagaBlockedSQL} {
		columns += `, coalesce(sum(` + weight + `) FILTER (WHERE ` + condition + `), 0)::bigint`
	}
	return columns
}

// CountSagas counts all unfinished sagas, by definition.
func CountSagas(ctx context.Context, db Runner) (counts []SagaCount, err error) {
	err = db.Run(ctx, pg.Collect(&counts, pgx.RowToStructByPos,
		pg.Exec(`SELECT `+sagaCounts(`1`)+` FROM inorder.sagas s WHERE finished_at IS NULL GROUP BY 1 ORDER BY 1`)))
	return counts, err
}

// countedSagas bounds the sagas read of each shape, and the stuck ones read.
const countedSagas = 10_000

// EstimateSagas is [CountSagas] with a bound on its work. Each shape's sagas are read in
// the order that they are due, so those in trouble come first, except for stuck ones,
// which have an index of their own.
func EstimateSagas(ctx context.Context, db Runner) (counts []SagaCount, estimated bool, err error) {
	var stuck, sampled []SagaCount
	err = db.Run(ctx,
		pg.Collect(&counts, pgx.RowToStructByPos, pg.Exec(shapesInFlightSQL+` SELECT `+sagaCounts(`1`)+` FROM (SELECT first.* FROM shapes, LATERAL (
			SELECT * FROM inorder.sagas WHERE finished_at IS NULL AND definition = shapes.definition AND shape = shapes.shape
			ORDER BY due_at LIMIT $1::bigint + 1) first) s GROUP BY 1 ORDER BY 1`, countedSagas)),
		pg.Collect(&stuck, pgx.RowToStructByPos, pg.Exec(`SELECT `+sagaCounts(`1`)+`
			FROM (SELECT * FROM inorder.sagas WHERE status = 'stuck' ORDER BY id LIMIT $1::bigint + 1) s GROUP BY 1`, countedSagas)))
	tooMany := func(c SagaCount) bool { return c.Running+c.Compensating+c.Stuck > countedSagas }
	if estimated = slices.ContainsFunc(counts, tooMany); err != nil || !estimated {
		return counts, estimated, err
	}
	err = db.Run(ctx, pg.Collect(&sampled, pgx.RowToStructByPos, pg.Exec(`SELECT `+sagaCounts(`weight`)+`
		FROM (SELECT weight, t.* FROM `+sampleOf("inorder.sagas", sampledPages)+`) s WHERE finished_at IS NULL GROUP BY 1`)))
	for i := range counts {
		c := &counts[i]
		if !tooMany(*c) {
			continue
		}
		sample := countOf(sampled, c.Definition)
		c.Running, c.Compensating = max(c.Running, sample.Running), max(c.Compensating, sample.Compensating)
		// Below the bound, the counts of trouble are exact.
		beyondBound := func(counted, sampled int) int {
			if counted > countedSagas {
				return max(counted, sampled)
			}
			return counted
		}
		c.Stuck = beyondBound(max(c.Stuck, countOf(stuck, c.Definition).Stuck), sample.Stuck)
		c.Overdue, c.Blocked = beyondBound(c.Overdue, sample.Overdue), beyondBound(c.Blocked, sample.Blocked)
	}
	return counts, true, err
}

func countOf(counts []SagaCount, definition string) SagaCount {
	if i := slices.IndexFunc(counts, func(c SagaCount) bool { return c.Definition == definition }); i >= 0 {
		return counts[i]
	}
	return SagaCount{}
}

// RepliesRead reports whether every reply that reached the broker by some time ago has been
// handed to its saga. A subscriber that keeps no positions cannot say; it is taken to
// have caught up once it has been running since then, or for catchUp.
func RepliesRead(replyType string, ago, catchUp time.Duration, read *bool) pg.Statement {
	return pg.Exec(`SELECT coalesce(bool_or(CASE WHEN positioned
			THEN (SELECT bool_and(read_through >= deadline IS TRUE) FROM inorder.consumer_positions WHERE (consumer, topic) = (t.consumer, t.topic)) IS TRUE
			ELSE EXISTS (SELECT FROM inorder.consumer_replicas WHERE (consumer, topic) = (t.consumer, t.topic) AND expires_at >= now()
			             AND started_at < greatest(deadline, now() - $3::bigint * interval '1 microsecond')) END), true)
		FROM (SELECT clock_timestamp() - $2::bigint * interval '1 microsecond') d(deadline), inorder.consumer_topics t
		WHERE topic = coalesce((SELECT topics ->> $1::text FROM inorder.policy), $1::text)
		  AND EXISTS (SELECT FROM inorder.consumer_types WHERE (consumer, aggregate_type, state) = (t.consumer, $1::text, 'handled'))`,
		replyType, ago.Microseconds(), catchUp.Microseconds()).Into(read)
}
