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
	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/internal/wal"
	"github.com/inorder/inorder/publish"
)

const (
	// The back-off after a database error.
	firstReconnect, longestReconnect = 50 * time.Millisecond, 2 * time.Second
	// connections is the size of a relay's own pool: a read, the next read, a save and maintenance.
	connections = 4
	// A relay that stops goes on publishing for flushTime, and has left after stopTime.
	flushTime, stopTime = time.Second, 3500 * time.Millisecond
)

// Relay is one replica.
type Relay struct {
	id string
	// users is the application's pool. Only its settings are used.
	users      *pgxpool.Pool
	config     Config
	policy     *policy
	dispatcher *dispatcher
	observer   *observer
	woken      chan struct{}
	troubles   troubles

	running atomic.Bool
	// backlogged means that the session has more events than it can take at once.
	backlogged atomic.Bool
	// renewed is when the lease was last renewed.
	renewed atomic.Pointer[time.Time]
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
	r := &Relay{id: id, users: pool, config: config, policy: &policy{}, woken: make(chan struct{}, 1)}
	r.observer = newObserver(config, publish.SenderOf(publisher))
	r.observer.system = telemetry.System(publisher)
	r.dispatcher = newDispatcher(config, r.observer, r.policy)
	r.policy.broker, _ = publisher.(publish.Cluster)
	if broker, ok := publisher.(publish.Throttled); ok {
		r.dispatcher.throttledUntil = broker.ThrottledUntil
	}
	return r, nil
}

// Run publishes until ctx ends. Then it spends up to a second on what has
// committed by then, hands its shards over and returns nil, all within 5 seconds.
//
// It opens up to four connections of its own, with the settings of the pool, so
// nothing that uses the pool can hold it up. It closes neither the pool nor the publisher.
//
// Run returns an error only if it cannot start: the database is out of reach,
// is a standby, has the wrong schema, or is not set up for the source, or the
// error is an [ErrPolicy]. Later it outlasts every failure.
func (r *Relay) Run(ctx context.Context) error {
	if !r.running.CompareAndSwap(false, true) {
		return errors.New("relay: already running")
	}
	defer r.running.Store(false)
	defer r.renewed.Store(nil)
	pool, closePool, err := pg.OwnPool(r.users, connections)
	if err != nil {
		return fmt.Errorf("relay: %w", err)
	}
	defer closePool()
	db, err := r.start(ctx, pool)
	if err != nil {
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Being stopped while starting is a clean stop too.
		}
		return fmt.Errorf("relay: %w", err)
	}

	var (
		background sync.WaitGroup
		current    atomic.Pointer[store.Store]
	)
	current.Store(db)
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	clock := pg.DB{Pool: pool}
	r.observer.readClock(ctx, clock)
	background.Go(func() { r.observer.followClock(ctx, clock) })
	background.Go(func() { r.dispatcher.run(sending) })
	background.Go(func() { r.policy.watchCluster(ctx) })
	m := &maintenance{Relay: r, db: &current}
	for _, j := range m.jobs() {
		background.Go(func() { m.run(ctx, j) })
	}
	if r.config.Listen {
		background.Go(func() { r.listen(ctx, pool) })
	}

	last, whole := r.serve(ctx, pool, &current)
	r.stop(sending, last, whole)
	stopSending()
	background.Wait()
	r.config.Logger.Info("relay stopped")
	return nil
}

// start checks all that can keep a relay from running, and logs what is in force.
func (r *Relay) start(ctx context.Context, pool *pgxpool.Pool) (*store.Store, error) {
	c, schema := r.config, pg.Schema(r.config.Schema)
	db, err := store.Open(ctx, pool, schema)
	if err == nil && c.Source == WAL {
		err = wal.Prepare(ctx, pool, db, schema)
	}
	if err == nil {
		err = r.policy.start(ctx, db, c)
	}
	if err != nil {
		return nil, err
	}
	p := r.policy.inForce.Load()
	c.Logger.Info("relay started", "schema", schema.Name(), "outbox", p.Outbox, "cluster", p.Cluster, "source", c.Source,
		"retention", store.RetentionText(p.EventRetention), "archive_required", p.Archive, "reconcile_every", c.ReconcileEvery,
		"max_in_flight", c.MaxInFlight, "ack_timeout", c.AckTimeout, "max_attempts", c.MaxAttempts, "idle_poll", c.IdlePoll)
	if c.Retention != 0 && p.EventRetention-c.Retention > time.Millisecond {
		c.Logger.Warn("the database's policy keeps events longer than this relay asks; `inorder policy set --retention` shortens it",
			"asked", store.RetentionText(c.Retention), "in_force", store.RetentionText(p.EventRetention))
	}
	return db, nil
}

// serve runs one session after another until ctx ends. It returns the last, and whether that was in good order.
func (r *Relay) serve(ctx context.Context, pool *pgxpool.Pool, current *atomic.Pointer[store.Store]) (s *session, whole bool) {
	s, over := r.newSession(ctx, pool, current.Load()), false
	step := func() error {
		if !over {
			return s.pass(ctx)
		}
		r.dispatcher.giveUp()
		db, err := store.Open(ctx, pool, pg.Schema(r.config.Schema))
		if err == nil && db.Epoch() != s.db.Epoch() {
			err = r.policy.restate(ctx, db, r.config)
		}
		if err == nil {
			current.Store(db)
			s, over = r.newSession(ctx, pool, db), false
		}
		return err
	}
	for failures := 0; ; {
		err := step()
		over = over || errors.Is(err, errShardsChanged) || errors.Is(err, store.ErrNewEpoch)
		if ctx.Err() != nil {
			return s, !over && failures == 0
		}
		if err == nil {
			failures = 0
			r.troubles.set(workPublishing, nil)
			s.wait(ctx)
			continue
		}
		s.follower.close() // A server that shuts down waits for streams that are not confirmed.
		switch {
		case errors.Is(err, errShardsChanged):
		case errors.Is(err, store.ErrNewEpoch):
			r.config.Logger.Warn("starting over from the stored cursors", "cause", err)
		default:
			// If one connection went silent, so did the idle ones. New ones may find the primary.
			if errors.Is(err, store.ErrNoAnswer) || errors.Is(err, store.ErrStandby) {
				pool.Reset()
			}
			failures++
			r.troubles.set(workPublishing, fmt.Errorf("the database is failing: %w", err))
			r.config.Logger.Error("database failed; retrying", "error", err, "failures", failures)
			retry.Sleep(ctx, retry.Delay(failures, firstReconnect, longestReconnect))
		}
	}
}

// stop ends the last session and the lease.
func (r *Relay) stop(ctx context.Context, s *session, flush bool) {
	ctx, cancel := context.WithTimeout(ctx, stopTime)
	defer cancel()
	if flush {
		flushing, cancel := context.WithTimeout(ctx, flushTime)
		_ = s.flush(flushing) // What is left stays in the outbox.
		cancel()
	}
	if err := errors.Join(s.settle(ctx), s.db.Leave(ctx, r.id)); err != nil {
		r.config.Logger.Warn("could not hand over; the lease will run out instead", "error", err)
	}
	s.follower.close()
	r.dispatcher.giveUp()
}

// extendLease also tells the database how this replica is doing. The statements in also join the transaction.
func (r *Relay) extendLease(ctx context.Context, db *store.Store, also ...pg.Statement) (store.Lease, error) {
	wrongCluster := r.policy.wrongCluster()
	r.troubles.set(workCluster, wrongCluster)
	lease, err := db.Renew(ctx, store.Replica{
		ID: r.id, Stalled: wrongCluster != nil || r.dispatcher.stall() != nil, Throttled: r.dispatcher.throttled(),
		Archives: r.config.Archive != nil, Troubles: r.troubles.texts(),
	}, leaseTerm, also...)
	if err == nil {
		r.renewed.Store(new(time.Now()))
	}
	return lease, err
}

// Health returns nil if the relay is running and can publish: the database, any
// synchronous standby and the broker are answering, and the broker is of the
// policy's cluster. Otherwise it says what is wrong. It does no I/O.
func (r *Relay) Health() error {
	renewed := r.renewed.Load()
	switch trouble := r.troubles.of(workPublishing, workStandby, workCluster); {
	case renewed == nil:
		return errors.New("the relay is not running")
	case trouble != nil:
		return trouble
	case time.Since(*renewed) > leaseTerm:
		return fmt.Errorf("the database has not answered for %v", time.Since(*renewed).Round(time.Second))
	}
	return r.dispatcher.stall()
}
