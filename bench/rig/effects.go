package rig

import (
	"context"
	"fmt"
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

// EffectSQL is the work of a handler, a saga step or a business transaction:
// one row, for an aggregate's id and version.
const EffectSQL = `INSERT INTO effects (aggregate_id, version) VALUES ($1::text, $2::bigint)`

// WithEffects adds the table of [EffectSQL] to a fixture.
func WithEffects(f Fixture) Fixture {
	return Fixture{Name: f.Name + ", and effects", Build: func(db *DB) {
		db.Exec(`CREATE TABLE effects (n bigserial PRIMARY KEY, aggregate_id text NOT NULL, version bigint NOT NULL)`)
		f.Build(db)
	}}
}

// AuditEffects fails the run unless there are n effects, each once and in order.
func (db *DB) AuditEffects(n int) {
	var effects, misplaced int
	Check(db.Pool.QueryRow(db.run.Ctx, `
		SELECT count(*), count(*) FILTER (WHERE version <> turn)
		FROM (SELECT version, row_number() OVER (PARTITION BY aggregate_id ORDER BY n) AS turn FROM effects) e`,
	).Scan(&effects, &misplaced))
	Expect(effects == n && misplaced == 0, "%d of %d effects were written, %d out of turn", effects, n, misplaced)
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

// Writer is a business transaction that writes an effect and appends the event.
type Writer struct {
	Table Table
	Write func(ctx context.Context, db *DB, event outbox.Event) error
	// CountSQL counts the events that have the version that they were meant to have.
	CountSQL string
}

// Append measures business transactions. Versions come in waves, so that no
// writer waits for another.
func Append(w Writer, transactions int) func(*Run) {
	return func(r *Run) {
		db, n := r.Database(WithEffects(w.Table.Empty())), r.Size(transactions)
		cost := r.Timed(db, func(func()) {
			for version := range int64(PerAggregate) {
				r.Repeat(n/PerAggregate, func(ctx context.Context, i int) error {
					return w.Write(ctx, db, NewEvent(TopicName(0), fmt.Sprintf("order-%09d", i), version+1, Payload(i, PayloadBytes)))
				})
			}
		})
		db.AuditEffects(n)
		stored := Value[int](db, w.CountSQL)
		Expect(stored == n, "%d of %d events were stored", stored, n)
		r.Report(report.Sample{Transactions: cost.PerSecond(n), WAL: cost.WALBytes / float64(n)})
	}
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
		var handled atomic.Int64
		cost := r.Timed(db, func(restart func()) {
			c.Start(r, db, topics, func(events int) {
				if handled.Add(int64(events)) == int64(events) {
					restart()
				}
			})
			r.Await("the handler", func() bool { return int(handled.Load()) >= shape.Events })
			db.Await("the last commit", `SELECT count(*) >= $1 FROM effects`, shape.Events)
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
