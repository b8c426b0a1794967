package saga_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
)

// BenchmarkFourLocalSteps has 16 callers each start a saga and wait for it. Each
// step writes a row and emits an event. No relay runs.
func BenchmarkFourLocalSteps(b *testing.B) {
	var four steps
	for _, name := range []string{"place", "reserve", "pay", "confirm"} {
		four = append(four, local{Name: name, Do: func(ctx context.Context, tx *saga.Tx, j *job) error {
			j.note(name)
			if err := write(ctx, tx, tx.SagaID, name); err != nil {
				return err
			}
			return saga.Emit(tx, noted, tx.SagaID, name)
		}})
	}
	d, db := saga.Define("job", four...), newDB(b)
	var sent tally
	pool := poolOf(b, db, 32, 0, func(c *pgx.ConnConfig) { c.Tracer = &sent })
	e := must(saga.NewEngine(pool, saga.Config{Schema: db.Schema}, d))
	background(b, e.Run)

	b.ResetTimer()
	var next atomic.Int64
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
				id := fmt.Sprintf("order-%09d", n)
				start(b, pool, e.Client, d, id, job{})
				await(b, e.Client, id, saga.Completed)
			}
		})
	}
	callers.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "sagas/s")
	b.ReportMetric(float64(sent.trips.Load())/float64(b.N), "trips/op")
	b.ReportMetric(float64(sent.statements.Load())/float64(b.N), "statements/op")
	equal(b, column[int](b, db.Pool, `SELECT count(*) FROM effects UNION ALL SELECT count(*) FROM events`), []int{4 * b.N, 4 * b.N})
	reportSizes(b, db, b.N, "sagas", "saga_history")
}

// tally counts what a pool sends.
type tally struct{ trips, statements atomic.Int64 }

func (t *tally) add(ctx context.Context, statements int) context.Context {
	t.trips.Add(1)
	t.statements.Add(int64(statements))
	return ctx
}

func (t *tally) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return t.add(ctx, 1)
}

func (t *tally) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	return t.add(ctx, data.Batch.Len())
}

func (*tally) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*tally) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*tally) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// BenchmarkIdlePoll is one look for work beside 1,000,000 waiting sagas.
func BenchmarkIdlePoll(b *testing.B) {
	const waitingSagas = 1_000_000
	d, db := saga.Define[job]("job", waiting("wait")), newDB(b)
	e := newEngine(b, db.Pool, saga.Config{Schema: db.Schema}, d)
	start(b, db.Pool, e.Client, d, "order-", job{})
	settle(b, e)
	multiply(b, db, "order-", waitingSagas)
	for b.Loop() {
		equal(b, must(engine.Unwrap(e).Step(b.Context())), false)
	}
	reportSizes(b, db, waitingSagas, "sagas")
}

// reportSizes reports the bytes on disk, indexes and free space included, for each saga.
func reportSizes(b *testing.B, db *inordertest.DB, sagas int, tables ...string) {
	for _, table := range tables {
		size := column[float64](b, db.Pool, `SELECT pg_total_relation_size($1::text::regclass)::float8`, table)[0]
		b.ReportMetric(size/float64(sagas), "B/"+table)
	}
}

// BenchmarkRemoteStep is a command and its reply, with no broker. It is here for the sizes.
func BenchmarkRemoteStep(b *testing.B) {
	d, db := saga.Define[job]("job", remote("pay")), newDB(b)
	e, s := newEngine(b, db.Pool, saga.Config{Schema: db.Schema}, d), newService(db.Pool, db.Schema)
	e.HandleReplies(s.Consumer)
	serve(must(saga.NewParticipant(s.Consumer, saga.ParticipantConfig{Name: "worker", Schema: db.Schema})), nil)
	for i := range b.N {
		start(b, db.Pool, e.Client, d, fmt.Sprintf("order-%09d", i), job{})
	}
	for _, topic := range []string{"worker.commands", e.ReplyTopic()} {
		settle(b, e)
		rows, _ := db.Pool.Query(b.Context(), `SELECT aggregate_id, event_type, payload, id, created_at FROM events WHERE aggregate_type = $1`, topic)
		for _, event := range must(pgx.CollectRows(rows, func(row pgx.CollectableRow) (outbox.Event, error) {
			event := outbox.Event{Aggregate: outbox.Aggregate{Type: topic}, Version: 1}
			err := row.Scan(&event.Aggregate.ID, &event.Type, &event.Payload, &event.ID, &event.CreatedAt)
			return event, err
		})) {
			ok(b, s.Apply(b.Context(), event))
		}
	}
	settle(b, e)
	equal(b, must(e.InFlight(b.Context())), nil)
	// As the relay would.
	exec(b, db.Pool, `INSERT INTO cursors (aggregate_type, aggregate_id, next_version, last_id) SELECT aggregate_type, aggregate_id, 2, id FROM events`)
	reportSizes(b, db, b.N, "saga_commands", "cursors", "consumer_cursors")
}

// BenchmarkWidestEach is one saga with 1,000 branches of one local step.
func BenchmarkWidestEach(b *testing.B) {
	d, db := saga.Define[job]("job", saga.Each[job, string]{Name: "items", Of: job.items, Steps: []saga.Step[string]{
		saga.Local[string]{Name: "a", Do: func(context.Context, *saga.Tx, *string) error { return nil }},
	}}), newDB(b)
	e := newEngine(b, db.Pool, saga.Config{Schema: db.Schema}, d)
	for i := 0; b.Loop(); i++ {
		start(b, db.Pool, e.Client, d, fmt.Sprint(i), job{Items: make([]string, 1000)})
		settle(b, e)
		await(b, e.Client, fmt.Sprint(i), saga.Completed)
	}
}
