package ours

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/outbox"
)

func writer(fixture rig.Fixture, open func(*rig.DB) rig.Write) rig.Writer {
	return rig.Writer{Fixture: fixture, Open: open, CountSQL: `SELECT count(*) FROM inorder.events JOIN orders USING (aggregate_id, version)`}
}

// EventIDs says who makes up an event's id.
type EventIDs bool

// A given id is a random UUID.
const (
	Generated EventIDs = false
	Given     EventIDs = true
)

// unnumbered leaves the version, and perhaps the id, to the append.
func unnumbered(e outbox.Event, ids EventIDs) outbox.Event {
	bare := outbox.Event{Aggregate: e.Aggregate, Type: e.Type, Payload: e.Payload}
	if ids == Given {
		bare.ID = e.ID
	}
	return bare
}

func emit(app *inorder.Service, ids EventIDs) rig.Write {
	return func(ctx context.Context, e outbox.Event) error {
		return app.Tx(ctx, func(tx *inorder.Tx) error {
			if _, err := tx.Exec(ctx, rig.OrderSQL, e.Aggregate.ID, e.Version); err != nil {
				return err
			}
			return tx.Emit(unnumbered(e, ids))
		})
	}
}

func onlyWriting(db *rig.DB) *inorder.Service {
	return rig.Must(inorder.New(db.Pool, inorder.Config{Name: "bench", NoRelay: true, Logger: rig.Logger}))
}

// ServiceTx writes through [inorder.Service.Tx].
func ServiceTx(fixture rig.Fixture, ids EventIDs) rig.Writer {
	return writer(fixture, func(db *rig.DB) rig.Write { return emit(onlyWriting(db), ids) })
}

// AppendFromGo is [outbox.Append], in a transaction of the caller's own.
var AppendFromGo = writer(Empty, func(db *rig.DB) rig.Write {
	return func(ctx context.Context, e outbox.Event) error {
		return pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, rig.OrderSQL, e.Aggregate.ID, e.Version); err != nil {
				return err
			}
			_, err := outbox.Append(ctx, tx, unnumbered(e, Generated))
			return err
		})
	}
})

// AppendFromSQL is the same in one statement, with no round trips to hide its cost.
var AppendFromSQL = writer(Empty, func(db *rig.DB) rig.Write {
	return func(ctx context.Context, e outbox.Event) error {
		_, err := db.Pool.Exec(ctx, `WITH business AS (`+rig.OrderSQL+`) SELECT inorder.append($3, $1, $4, $5)`,
			e.Aggregate.ID, e.Version, e.Aggregate.Type, e.Type, e.Payload)
		return err
	}
})

// Contended measures so many writers that all append to one aggregate.
func Contended(writers int, length time.Duration) func(*rig.Run) {
	return func(r *rig.Run) {
		db := r.Database(rig.WithEffects(Empty))
		write, event := emit(onlyWriting(db), Generated), rig.NewEvent(rig.TopicName(0), "hot", 1, rig.Payload(0, rig.PayloadBytes))
		var written atomic.Int64
		writeFor := func(length time.Duration) {
			end := time.Now().Add(r.Time(length))
			rig.Check(rig.Workers(r.Ctx, writers, func(ctx context.Context, _ int) (err error) {
				for ; err == nil && time.Now().Before(end); written.Add(1) {
					err = write(ctx, event)
				}
				return err
			}))
		}
		writeFor(length / 3) // Each writer connects, and prepares its statements.
		untimed := int(written.Load())
		cost := r.Timed(db, func(func()) { writeFor(length) })
		n := int(written.Load())
		rig.Expect(rig.Value[bool](db, `SELECT count(*) = $1 AND max(version) = $1 FROM inorder.events`, n), "the versions are not 1 to %d", n)
		r.Report(report.Sample{rig.Transactions: cost.PerSecond(n - untimed)})
	}
}
