package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

const (
	customerType = "customer"
	customers    = 20
	writers      = 4
)

// The last statement marks each of inorder's leases with the mortal that holds it.
const benchTables = `
	CREATE TABLE purchases (customer text NOT NULL, version bigint NOT NULL, id text NOT NULL);
	CREATE TABLE queue (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, event json NOT NULL);
	ALTER TABLE relays ADD mortal text DEFAULT current_setting('application_name')`

// A bench is a schema in which the lab makes one run after another.
type bench struct {
	databaseURL, schema string
	pool                *pgxpool.Pool
	kafka               kafka.Config
	publisher           *kafka.Publisher

	design design
	topic  string
	// fatal holds the ids of the events that will crash the next relay to publish them.
	fatal        sync.Map
	relayCrashes atomic.Int64
}

// A purchase is an order in the lab, and the crashes that it is to cause.
type purchase struct {
	event outbox.Event
	// writer is the same for all of a customer's, so that they commit in order.
	writer                      int
	crashesWriter, crashesRelay bool
}

func inventPurchases(opts options, run int) []purchase {
	random := rand.New(rand.NewPCG(opts.seed, uint64(run)))
	var versions [customers]int64
	purchases := make([]purchase, opts.orders)
	for i := range purchases {
		customer := random.IntN(customers)
		versions[customer]++
		purchases[i] = purchase{
			event: outbox.Event{
				Aggregate: outbox.Aggregate{Type: customerType, ID: fmt.Sprintf("run-%d-customer-%d", run, customer)},
				Type:      "OrderPlaced", Version: versions[customer], ID: fmt.Sprintf("run-%d-order-%d", run, i), CreatedAt: time.Now(),
			},
			writer:        customer % writers,
			crashesWriter: random.Float64() < writerCrashRate,
			crashesRelay:  random.Float64() < relayCrashRate,
		}
	}
	return purchases
}

// run commits the purchases, waits until the design has done all that it will, and notes what the database holds.
func (b *bench) run(ctx context.Context, purchases []purchase, history *inordertest.History) (trial, error) {
	if _, err := b.pool.Exec(ctx, `DELETE FROM purchases`); err != nil {
		return trial{}, err
	}
	var writerCrashes atomic.Int64
	group, writing := errgroup.WithContext(ctx)
	for writer := range writers {
		group.Go(func() error {
			for _, p := range purchases {
				if p.writer != writer {
					continue
				}
				if crashed, err := b.write(writing, p); err != nil {
					return err
				} else if crashed {
					writerCrashes.Add(1)
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return trial{}, err
	}
	if err := b.await(ctx, "the outbox to drain", b.design.drained); err != nil {
		return trial{}, err
	}
	committed, err := queryEvents(ctx, b.pool, customerType, `SELECT customer, version, id FROM purchases`)
	history.Committed(committed...)
	return trial{writerCrashes: int(writerCrashes.Load()), relayCrashes: int(b.relayCrashes.Swap(0))}, err
}

func (b *bench) write(ctx context.Context, p purchase) (crashed bool, err error) {
	if p.crashesRelay {
		b.fatal.Store(p.event.ID, true)
	}
	err = pgx.BeginFunc(ctx, b.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO purchases VALUES ($1, $2, $3)`, p.event.Aggregate.ID, p.event.Version, p.event.ID)
		if err != nil || b.design.beforeCommit == nil {
			return err
		}
		return b.design.beforeCommit(ctx, b, tx, p.event)
	})
	if err != nil || p.crashesWriter || b.design.afterCommit == nil {
		return p.crashesWriter, err
	}
	return false, b.design.afterCommit(ctx, b, p.event)
}

// withRelays calls use while the design's relays run.
func (b *bench) withRelays(ctx context.Context, use func(context.Context) error) error {
	if b.design.relay == nil {
		return use(ctx)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for range relays {
		group.Go(func() error { return b.keepRelayRunning(ctx) })
	}
	group.Go(func() error {
		if err := b.await(ctx, "the relays to start", b.design.ready); err != nil {
			return err
		}
		if err := use(ctx); err != nil {
			return err
		}
		stop()
		return nil
	})
	return group.Wait()
}

func (b *bench) await(ctx context.Context, what string, done func(context.Context, *bench) (bool, error)) error {
	return stage.Await(ctx, what, func() (bool, error) {
		if done == nil {
			return true, nil
		}
		return done(ctx, b)
	})
}
