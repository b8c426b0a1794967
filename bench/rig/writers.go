package rig

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/outbox"
)

// OrderSQL is the work of a business transaction: one row, for an aggregate's id and version.
const OrderSQL = `INSERT INTO orders (aggregate_id, version) VALUES ($1::text, $2::bigint)`

// Write is a business transaction: [OrderSQL], and the event.
type Write func(context.Context, outbox.Event) error

// Writer is a way of making business transactions.
type Writer struct {
	Fixture Fixture
	Open    func(*DB) Write
	// CountSQL counts the stored events that have the version that they were meant to have.
	CountSQL string
}

// IDs names the aggregate of a number.
type IDs func(n int) string

// The kinds of id.
var (
	RisingIDs IDs = func(n int) string { return fmt.Sprintf("order-%09d", n) }
	RandomIDs IDs = func(n int) string { return scatter(RisingIDs(n)) }
)

// Load is business transactions from writers that never pause. Only Transactions is required.
type Load struct {
	Transactions int
	// IDs defaults to [RisingIDs].
	IDs IDs
	// Distance lies between the writers and PostgreSQL.
	Distance time.Duration
}

// write has each of [Clients] writers take its own aggregates in turn, so that none waits for another.
func (l Load) write(r *Run, n int, write Write) {
	const live = 64 // For each writer.
	ids, first := l.IDs, r.NewAggregates(n+Clients*live)
	if ids == nil {
		ids = RisingIDs
	}
	Check(Workers(r.Ctx, Clients, func(ctx context.Context, writer int) error {
		for turn := 0; turn*Clients+writer < n; turn++ {
			id := ids(first + (turn/(live*PerAggregate)*live+turn%live)*Clients + writer)
			if err := write(ctx, NewEvent(TopicName(0), id, int64(turn/live%PerAggregate+1), Payload(turn*Clients+writer, PayloadBytes))); err != nil {
				return err
			}
		}
		return nil
	}))
}

// Append measures business transactions, with nothing else running.
func Append(w Writer, load Load) func(*Run) {
	return func(r *Run) {
		db, n := r.Database(WithEffects(w.Fixture)), r.Size(load.Transactions)
		write := w.Open(db.At(load.Distance))
		cost := r.Timed(db, func(func()) { load.write(r, n, write) })
		db.auditRows("orders", n, true)
		stored := Value[int](db, w.CountSQL)
		Expect(stored == n, "%d of %d events were stored", stored, n)
		r.Report(report.Sample{Transactions: cost.PerSecond(n), WAL: cost.WALBytes / float64(n)})
	}
}

// Pipeline is all that lies between a business transaction and its event's effect.
type Pipeline struct {
	Fixture Fixture
	// Start has its handler tell handled of the events that it is given.
	Start func(r *Run, db *DB, topics *Topics, handled func(events int)) Write
	// Ordered means that it is audited for order, and not only for each effect once.
	Ordered bool
	// KeptSQL counts the run's events that retention has not deleted.
	KeptSQL string
}

// WholeLife measures a pipeline from the first business transaction to the last
// effect's commit, so a growing backlog is no gain. A tenth as many go first, untimed.
func WholeLife(p Pipeline, load Load) func(*Run) {
	return func(r *Run) {
		db, topics, n := r.Database(WithEffects(p.Fixture)), r.Topics(1, 0), r.Size(load.Transactions)
		var handled counter
		write, total := p.Start(r, db, topics, handled.add), 0
		live := func(n int) {
			load.write(r, n, write)
			total += n
			db.awaitEffects(&handled, total)
		}
		live(cmp.Or(n/10, 1))
		cost := r.Timed(db, func(func()) { live(n) })
		sample := report.Sample{Rate: cost.PerSecond(n), WAL: cost.WALBytes / float64(n)}
		if p.KeptSQL != "" {
			sample[Swept] = 100 - 100*Value[float64](db, p.KeptSQL)/float64(total)
		}
		db.auditRows("effects", total, p.Ordered)
		sample[Duplicates] = float64(topics.Audit(Audit{Events: total, PayloadBytes: PayloadBytes, Ordered: p.Ordered}))
		r.Report(sample)
	}
}
