package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// SagaDefinition is one shape of a definition. Steps and Signals are JSON.
type SagaDefinition struct {
	Name           string
	Shape          int64
	Steps, Signals string
}

// StateDefinition replaces what is known of a shape.
func StateDefinition(d SagaDefinition) pg.Statement {
	return pg.Exec(`WITH older AS (DELETE FROM inorder.saga_definitions WHERE definition = $1::text AND shape = $2::bigint)
		INSERT INTO inorder.saga_definitions (definition, shape, steps, signals) VALUES ($1, $2, $3::text::jsonb, $4::text::jsonb)`,
		d.Name, d.Shape, d.Steps, d.Signals)
}

// sagaStepsSQL is the steps of the saga s.
const sagaStepsSQL = `coalesce((inorder.saga_definition(s.definition, s.shape)).steps, inorder.saga_steps_of_schema_4(s.outline), '[]')::text`

// DefinedSaga is a saga, with the JSON of its definition's steps and signals.
type DefinedSaga struct {
	SagaInfo
	Instance, Steps, Signals string
}

// GetSagaWithDefinition returns a saga, or [pgx.ErrNoRows].
func GetSagaWithDefinition(ctx context.Context, q Querier, schema pg.Schema, id string) (s DefinedSaga, err error) {
	const sql = `SELECT ` + sagaInfoColumns + `, instance::text, ` + sagaStepsSQL + `,
		coalesce((inorder.saga_definition(definition, shape)).signals, '{}')::text FROM inorder.saga_get($1::text) s`
	s.SagaInfo, err = scanSagaInfo(q.QueryRow(ctx, schema.SQL(sql), id), &s.Instance, &s.Steps, &s.Signals)
	return s, schema.Explain(err)
}

// shapesInFlightSQL is the table shapes: one unfinished saga of each shape. It skips
// through the index, so that its work does not grow with the number of sagas.
const shapesInFlightSQL = `WITH RECURSIVE shapes AS (
	(SELECT id, definition, shape, outline FROM inorder.sagas WHERE finished_at IS NULL ORDER BY definition, shape LIMIT 1)
	UNION ALL
	SELECT next.* FROM shapes s, LATERAL (
		SELECT id, definition, shape, outline FROM inorder.sagas WHERE finished_at IS NULL AND (definition, shape) > (s.definition, s.shape)
		ORDER BY definition, shape LIMIT 1) next)`

// ShapesInFlight calls each with one unfinished saga of each shape, and that shape's steps.
func ShapesInFlight(each func(id string, d SagaDefinition) error) pg.Statement {
	return pg.Exec(shapesInFlightSQL + ` SELECT id, definition, shape, ` + sagaStepsSQL + ` FROM shapes s`).Each(func(rows pgx.Rows) error {
		var id string
		var d SagaDefinition
		if err := rows.Scan(&id, &d.Name, &d.Shape, &d.Steps); err != nil {
			return err
		}
		return each(id, d)
	})
}

const anyEngineSQL = `EXISTS (SELECT FROM inorder.saga_engines WHERE expires_at > now())`

// sagaUnknownSQL is whether engines are running, and none of them knows the steps of the saga s.
const sagaUnknownSQL = `(` + anyEngineSQL + ` AND (s.definition, s.shape) NOT IN
	(SELECT definition, shape FROM inorder.saga_engines WHERE expires_at > now()))`

// ReportEngine says that an engine runs these shapes, for a term.
func ReportEngine(engine string, definitions []string, shapes []int64, term time.Duration) pg.Statement {
	return pg.Exec(`INSERT INTO inorder.saga_engines (engine, definition, shape, expires_at)
		SELECT $1::text, *, now() + $4::bigint * interval '1 ms' FROM unnest($2::text[], $3::bigint[])
		ON CONFLICT (definition, shape, engine) DO UPDATE SET expires_at = excluded.expires_at`,
		engine, definitions, shapes, term.Milliseconds())
}

// ForgetEngines deletes what an engine has reported, and what any has that is long gone.
func ForgetEngines(engine string) pg.Statement {
	return pg.Exec(`DELETE FROM inorder.saga_engines WHERE engine = $1::text OR expires_at < now() - interval '1 hour'`, engine)
}

// jsonObject returns fields as JSON, or "" if there are none.
func jsonObject(fields map[string]string) string {
	if len(fields) == 0 {
		return ""
	}
	text, _ := json.Marshal(fields) // Strings always encode.
	return string(text)
}
