package rig

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/outbox"
)

// More figures that runs report.
const (
	Transactions report.Metric = "tx/s"
	Sagas        report.Metric = "sagas/s"
)

// Steps is how many steps each saga or workflow has.
const Steps = 4

// EffectSQL is the work of a handler or a saga step: one row, for an aggregate's id and version.
const EffectSQL = `INSERT INTO effects (aggregate_id, version) VALUES ($1::text, $2::bigint)`

// WithEffects adds the tables of [EffectSQL] and [OrderSQL] to a fixture.
func WithEffects(f Fixture) Fixture {
	with := Fixture{Name: f.Name + ", and effects", Logical: f.Logical, Build: func(db *DB) {
		for _, table := range []string{"effects", "orders"} {
			db.Exec(`CREATE TABLE ` + table + ` (n bigserial PRIMARY KEY, aggregate_id text NOT NULL, version bigint NOT NULL)`)
		}
		f.Build(db)
	}}
	if f.Reset != nil {
		with.Reset = func(db *DB) { db.Exec(`TRUNCATE effects, orders`); f.Reset(db) }
	}
	return with
}

// AuditEffects fails the run unless there are n effects, each once and in order.
func (db *DB) AuditEffects(n int) { db.auditRows("effects", n, true) }

func (db *DB) auditRows(table string, n int, ordered bool) {
	turns := map[bool]string{true: "n", false: "version"}[ordered]
	var rows, misplaced int
	Check(db.Pool.QueryRow(db.run.Ctx, `
		SELECT count(*), count(*) FILTER (WHERE version <> turn)
		FROM (SELECT version, row_number() OVER (PARTITION BY aggregate_id ORDER BY `+turns+`) AS turn FROM `+table+`) e`,
	).Scan(&rows, &misplaced))
	Expect(rows == n && misplaced == 0, "%d of %d %s were written, %d out of turn", rows, n, table, misplaced)
}

// counter counts the events that handlers were given.
type counter struct{ atomic.Int64 }

func (c *counter) add(events int) { c.Add(int64(events)) }

// awaitEffects asks the database only at the end, since counting rows is work.
func (db *DB) awaitEffects(handled *counter, n int) {
	db.run.Await("the handler", func() bool { return int(handled.Load()) >= n })
	db.Await("the last commit", `SELECT count(*) >= $1 FROM effects`, n)
}

// Repeat has [Clients] workers do a job for each number below n.
func (r *Run) Repeat(n int, job func(ctx context.Context, i int) error) {
	var next atomic.Int64
	Check(Workers(r.Ctx, Clients, func(ctx context.Context, _ int) error {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := job(ctx, i); err != nil {
				return err
			}
		}
		return nil
	}))
}

// Consumer writes an effect for each event of a topic.
type Consumer struct {
	Fixture Fixture
	// Start has its handler tell handled of the events that it is given.
	Start func(r *Run, db *DB, topics *Topics, handled func(events int))
}

// Consume measures a consumer on a full topic, from its handler's first call,
// so that joining the group is left out, to its last commit.
func Consume(c Consumer, events int) func(*Run) {
	return func(r *Run) {
		shape := r.Scaled(Usual(events))
		db, topics := r.Database(WithEffects(c.Fixture)), r.Topics(1, 0)
		topics.fill(shape)
		var handled counter
		cost := r.Timed(db, func(restart func()) {
			c.Start(r, db, topics, func(events int) {
				if handled.Add(int64(events)) == int64(events) {
					restart()
				}
			})
			db.awaitEffects(&handled, shape.Events)
		})
		db.AuditEffects(shape.Events)
		r.Report(report.Sample{Rate: cost.PerSecond(shape.Events), WAL: cost.WALBytes / float64(shape.Events)})
	}
}

func (t *Topics) fill(shape Shape) {
	client := Must(kgo.NewClient(kgo.SeedBrokers(t.Brokers...), kgo.ProducerBatchCompression(kgo.NoCompression())))
	defer client.Close()
	sent := kgo.AbortingFirstErrPromise(client)
	for event := range shape.All() {
		client.Produce(t.run.Ctx, Record(&event), sent.Promise())
	}
	Check(sent.Err())
}

// Record returns the record that inorder makes of an event.
func Record(e *outbox.Event) *kgo.Record {
	headers := append(make([]kgo.RecordHeader, 0, 7), kgo.RecordHeader{Key: outbox.HeaderID, Value: []byte(e.ID)})
	for name, value := range e.Metadata() {
		headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return &kgo.Record{Topic: e.Aggregate.Type, Key: []byte(e.Aggregate.ID), Value: e.Payload, Headers: headers}
}
