// Package relay publishes the outbox's events, in order per aggregate.
//
// Run any number of relays on one database. They share the work without
// configuration, and none hands version N+1 of an aggregate to the broker
// before the broker has confirmed N.
package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/wal"
	"github.com/inorder/inorder/publish"
)

// The back-off after a database error.
const (
	firstReconnect   = 50 * time.Millisecond
	longestReconnect = 2 * time.Second
)

// goodbyeTimeout bounds the last writes of a relay that stops.
const goodbyeTimeout = 3 * time.Second

// Relay is one replica.
type Relay struct {
	id       string
	pool     *pgxpool.Pool
	config   Config
	courier  *courier
	woken    signal
	observer *observer

	running atomic.Bool
	// renewed is when the lease was last renewed, and trouble is the database
	// error since the last pass that worked.
	renewed atomic.Pointer[time.Time]
	trouble atomic.Pointer[error]
}

// New returns a relay from the outbox in pool to publisher. The publisher must
// be safe for concurrent use, and return nil only once the broker has the
// message durably. If it is a [publish.Sender], that path is used.
func New(pool *pgxpool.Pool, publisher message.Publisher, config Config) (*Relay, error) {
	if pool == nil || publisher == nil {
		return nil, errors.New("relay: a pool and a publisher are required")
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // It only helps operators to find the replica.
	id := fmt.Sprintf("%s-%d-%.8s", host, os.Getpid(), rand.Text())
	config.Logger = config.Logger.With("relay", id)
	observer := newObserver(config, publish.SenderOf(publisher))
	return &Relay{
		id: id, pool: pool, config: config, courier: newCourier(config, observer), observer: observer, woken: make(signal, 1),
	}, nil
}

// Run publishes until ctx ends. Then it hands its shards over and returns nil,
// within 5 seconds. It closes neither the pool nor the publisher.
//
// Run returns an error only if it cannot start: the database is out of reach,
// is a standby, has the wrong schema, or is not set up for the source.
// Later it outlasts every failure.
func (r *Relay) Run(ctx context.Context) error {
	if !r.running.CompareAndSwap(false, true) {
		return errors.New("relay: already running")
	}
	defer r.running.Store(false)
	t, err := r.begin(ctx)
	if err == nil && r.config.Source == WAL {
		err = wal.Prepare(ctx, r.pool, t.db, pg.Schema(r.config.Schema))
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Being stopped while starting is a clean stop too.
		}
		return fmt.Errorf("relay: %w", err)
	}
	r.config.Logger.Info("relay started", "schema", pg.Schema(r.config.Schema).Name())

	// Sends outlive ctx, so that what is in flight can land without duplicates.
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	r.observer.readClock(ctx, r.pool)
	background.Go(func() { r.observer.followClock(ctx, r.pool) })
	background.Go(func() { r.courier.run(sending) })
	background.Go(func() { r.doChores(ctx) })
	if r.config.Listen {
		background.Go(func() { r.listen(ctx) })
	}

	t = r.serve(ctx, t)
	goodbye, cancel := context.WithTimeout(sending, landingTime+goodbyeTimeout)
	defer cancel()
	if err := t.leave(goodbye); err != nil {
		r.config.Logger.Warn("could not hand over; the lease will run out instead", "error", err)
	}
	t.follower.close()
	stopSending()
	background.Wait()
	r.config.Logger.Info("relay stopped")
	return nil
}

// begin starts a term, with nothing remembered from before.
func (r *Relay) begin(ctx context.Context) (*term, error) {
	r.courier.forget()
	db, err := store.Open(ctx, r.pool, pg.Schema(r.config.Schema))
	if err != nil {
		return nil, err
	}
	return &term{Relay: r, db: db}, nil
}

// serve makes passes until ctx ends, and returns the last term.
func (r *Relay) serve(ctx context.Context, t *term) *term {
	over := false
	step := func() error {
		if !over {
			return t.pass(ctx)
		}
		next, err := r.begin(ctx)
		if err == nil {
			t, over = next, false
		}
		return err
	}
	for failures := 0; ; {
		err := step()
		if ctx.Err() != nil {
			return t
		}
		if err == nil {
			failures = 0
			r.trouble.Store(nil)
			t.rest(ctx)
			continue
		}
		t.follower.close() // A server that shuts down waits for streams that are not confirmed.
		switch {
		case errors.Is(err, errShardsChanged):
			over = true
		case errors.Is(err, store.ErrNewEpoch):
			over = true
			r.config.Logger.Warn("starting over from the stored cursors", "cause", err)
		default:
			failures++
			r.trouble.Store(&err)
			r.config.Logger.Error("database failed; retrying", "error", err, "failures", failures)
			retry.Sleep(ctx, retry.Delay(failures, firstReconnect, longestReconnect))
		}
	}
}

// Health returns nil if the relay is running and reaches both the database and
// the broker. Otherwise it says what is wrong. It does no I/O.
func (r *Relay) Health() error {
	renewed := r.renewed.Load()
	switch trouble := r.trouble.Load(); {
	case !r.running.Load() || renewed == nil:
		return errors.New("the relay is not running")
	case trouble != nil:
		return fmt.Errorf("the database is failing: %w", *trouble)
	case time.Since(*renewed) > leaseTerm:
		return fmt.Errorf("the database has not answered for %v", time.Since(*renewed).Round(time.Second))
	}
	return r.courier.stall()
}
