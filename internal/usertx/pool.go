package usertx

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
)

// Pool is one part's share of the user's pool. All parts together leave a quarter
// of that to the application, and to code that queries it from within its
// transaction. A running part also has a connection of its own, so that neither
// another part nor the application can bring it to a halt.
type Pool struct {
	// Patience bounds each statement of ours, because a connection can go silent for ever.
	Patience time.Duration
	// ChainFor is how long transactions pass a connection on, before the pool's other users get their turn.
	// Until then an engine also locks its saga again so promptly that a Cancel or a reply may not get the row.
	ChainFor time.Duration

	users, own pg.DB
	longest    time.Duration
	// Each open transaction has a place in open, and one in either shared or reserved.
	open, shared, reserved places
	// waiting offers the transactions that found no place to one that is about to commit.
	waiting chan *waiter
	waiters atomic.Int64
}

type places chan struct{}

// NewPool returns a share of db for at most limit transactions at a time, in which
// no call of users' code takes more than longest.
func NewPool(db pg.DB, limit int, longest time.Duration) *Pool {
	p := &Pool{
		Patience: 10 * time.Second, ChainFor: 100 * time.Millisecond,
		users: db, longest: longest, open: make(places, limit), shared: sharedPlaces(db.Pool), waiting: make(chan *waiter),
	}
	if cap(p.shared) == 0 { // A pool of one has nothing to spare, and this part may have nothing else.
		p.shared = make(places, 1)
	}
	return p
}

// Reserve gives the part its own connection, until release is called. Call it
// before the pool is used. It connects only once the user's pool falls short.
func (p *Pool) Reserve() (release func(), err error) {
	const size = 2 // One for a transaction, and one for [Pool.Run].
	p.own, p.shared, p.reserved = p.users, sharedPlaces(p.users.Pool), make(places, 1)
	p.own.Pool, release, err = pg.OwnPool(p.users.Pool, size)
	return release, err
}

// Size returns the most transactions that can be open at a time.
func (p *Pool) Size() int { return min(cap(p.open), cap(p.shared)+cap(p.reserved)) }

// Waiting reports whether any transaction waits for another to end.
func (p *Pool) Waiting() bool { return p.waiters.Load() > 0 }

// Run is [pg.DB.Run] for the part's own bookkeeping. It waits for no users' code.
func (p *Pool) Run(ctx context.Context, statements ...pg.Statement) error {
	ctx, cancel := context.WithTimeout(ctx, p.Patience)
	defer cancel()
	if p.reserved != nil && pg.Exhausted(p.users.Pool) {
		return p.own.Run(ctx, statements...)
	}
	return p.users.Run(ctx, statements...)
}

// shares holds the places of each user's pool, for as long as that pool exists.
var shares sync.Map

func sharedPlaces(pool *pgxpool.Pool) places {
	size, key := pool.Stat().MaxConns(), weak.Make(pool)
	share, known := shares.LoadOrStore(key, make(places, size-max(1, size/4)))
	if !known {
		runtime.AddCleanup(pool, shares.Delete, any(key))
	}
	return share.(places)
}

// lease is a connection, and the places that come with it.
type lease struct {
	conn  *pgxpool.Conn
	place places
	since time.Time
}

// waiter is a transaction that has yet to begin.
type waiter struct {
	opening *pgx.Batch
	// begun gets the outcome, or neither field if the waiter has to try again.
	begun chan begun
}

type begun struct {
	tx  *Tx
	err error
}

// reservedFirstFor is how long the part's own connection is waited for, before joining the queue of an exhausted pool.
const reservedFirstFor = time.Second

// acquire waits for a connection. It returns nil if a committing transaction has taken w instead.
func (p *Pool) acquire(ctx context.Context, w *waiter) (*lease, error) {
	place, err := p.take(ctx, w, p.open, nil)
	if place == nil {
		return nil, err
	}
	crowded := p.reserved != nil && pg.Exhausted(p.users.Pool)
	if crowded {
		briefly, cancel := context.WithTimeout(ctx, reservedFirstFor)
		place, err = p.take(briefly, w, p.reserved, nil)
		cancel()
	}
	if !crowded || err != nil {
		place, err = p.take(ctx, w, p.shared, p.reserved)
	}
	if place == nil {
		<-p.open
		return nil, err
	}
	db := p.users
	if place == p.reserved {
		db = p.own
	}
	ctx, cancel := context.WithTimeout(ctx, p.Patience)
	defer cancel()
	conn, err := pg.Acquire(ctx, db.Pool)
	l := &lease{conn: conn, place: place, since: time.Now()}
	if err != nil {
		p.release(l)
		return nil, err
	}
	return l, nil
}

// take waits for one of two kinds of place, unless w is taken first.
func (p *Pool) take(ctx context.Context, w *waiter, preferred, other places) (places, error) {
	select {
	case preferred <- struct{}{}:
		return preferred, nil
	default:
	}
	p.waiters.Add(1)
	defer p.waiters.Add(-1)
	select {
	case preferred <- struct{}{}:
		return preferred, nil
	case other <- struct{}{}:
		return other, nil
	case p.waiting <- w:
		return nil, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (p *Pool) release(l *lease) {
	if l.conn != nil {
		if conn := l.conn.Conn().PgConn(); conn.IsClosed() {
			_ = conn.Conn().Close() // Or its place in the pool waits for a silent server's goodbye.
		}
		l.conn.Release() // The pool closes a connection that is still in a transaction.
	}
	<-l.place
	<-p.open
}
