package usertx

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/eventtx"
	"github.com/inorder/inorder/internal/pg"
)

// Tx is a READ COMMITTED transaction in which users' code can be called. Always
// defer [Tx.End]. The batches that it is given may be nil, and are left unsent.
type Tx struct {
	pool *Pool
	// lease is nil once the next transaction, or abandoned code, has the connection.
	*lease
	tx pgx.Tx

	// Appends has the commit wake a Service's relays.
	Appends atomic.Bool

	// role and standby are as the transaction found them.
	role    string
	standby bool
	// madeDurable is set if the session's commits would not have waited for the disk.
	madeDurable *string
	// called means that users' code has run.
	called bool
	// lent means that it has had something that only pgx's own end of the transaction closes.
	lent bool
}

// idleMargin is how long after the code's deadline the server itself ends the
// transaction. A frozen or cut-off replica would hold its locks for ever.
const idleMargin = 5 * time.Second

const settingsSQL = `SELECT current_setting('role'), ` + pg.HasStandby + `, ` + pg.Durable + `,
	set_config('idle_in_transaction_session_timeout', $1::text, true)`

// Begin waits for a connection for as long as ctx lasts, and then begins and runs
// opening in one round trip, which may be that of another transaction's commit.
func (p *Pool) Begin(ctx context.Context, opening *pgx.Batch) (*Tx, error) {
	for w := (&waiter{opening, make(chan begun, 1)}); ; {
		l, err := p.acquire(ctx, w)
		if err != nil {
			return nil, err
		}
		if l != nil {
			return p.begin(ctx, l, opening)
		}
		if b := <-w.begun; b != (begun{}) {
			return b.tx, b.err
		}
	}
}

func (p *Pool) begin(ctx context.Context, l *lease, opening *pgx.Batch) (*Tx, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Patience)
	defer cancel()
	t := &Tx{pool: p, lease: l}
	var batch pgx.Batch
	// At a stricter level, having a row's lock would not mean seeing what its last holder left.
	batch.BeginTx(pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	t.queueOpening(&batch, opening, nil)
	results := l.conn.SendBatch(ctx, &batch)
	t.tx = results.Tx()
	if err := results.Close(); err != nil {
		if IsLockTimeout(err) {
			t.End(ctx)
		} else {
			p.release(l) // That closes it, so a server that has been demoted is left.
		}
		return nil, p.users.Schema.Explain(err)
	}
	return t, nil
}

// IsLockTimeout reports whether a statement gave up waiting for a lock.
func IsLockTimeout(err error) bool { return pg.Code(err) == pgerrcode.LockNotAvailable }

// queueOpening queues the transaction's start. One that is chained to a previous one need not ask again what that has found.
func (t *Tx) queueOpening(batch, opening *pgx.Batch, previous *Tx) {
	const longestSetting = 24 * 24 * time.Hour // It is an int32 of milliseconds.
	idle := strconv.FormatInt(min(t.pool.longest+idleMargin, longestSetting).Milliseconds(), 10)
	if previous != nil && previous.madeDurable == nil {
		t.role = previous.role
		batch.Queue(`SET LOCAL idle_in_transaction_session_timeout = ` + idle)
	} else {
		batch.Queue(settingsSQL, idle).QueryRow(func(row pgx.Row) error { return row.Scan(&t.role, &t.standby, &t.madeDurable, nil) })
	}
	queueAll(batch, opening)
}

func queueAll(batch, more *pgx.Batch) {
	if more == nil {
		return
	}
	for _, query := range more.QueuedQueries {
		batch.Queue(query.SQL, query.Arguments...).Fn = query.Fn
	}
}

// Send runs statements of our own, under the role that the transaction began with.
func (t *Tx) Send(ctx context.Context, batch *pgx.Batch) error {
	if batch == nil || batch.Len() == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.pool.Patience)
	defer cancel()
	if t.called {
		return t.pool.users.Schema.Explain(sendAs(ctx, t.conn.Conn(), t.role, batch, false))
	}
	var own pgx.Batch
	queueAll(&own, batch)
	return t.pool.users.Schema.Explain(t.conn.SendBatch(ctx, &own).Close())
}

// Call calls f with the transaction, which is closed to it once Call returns. It
// returns nil only if f did, in time, and left the transaction fit to commit.
// After any other outcome, see [Tx.Usable].
func (t *Tx) Call(ctx context.Context, timeout time.Duration, f func(context.Context, pgx.Tx) error) error {
	if ctx.Err() != nil {
		return Blamed(NotCode, context.Cause(ctx))
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	guard := newGuard(t)
	defer guard.closed.Store(true)
	t.called = true
	conn := t.conn.Conn().PgConn()
	socket := conn.Conn()

	call := start(func() error { return eventtx.Lend(ctx, guard, &t.Appends, f) })
	if !call.await(ctx) {
		// The socket is the one part of a connection that two goroutines may touch.
		// Closing it ends the transaction, and any query that the code is in.
		_ = socket.Close()
		if !call.await(ctx) {
			t.abandon(call)
			return overran(ctx, errStillRunning)
		}
		_ = conn.Close(ctx)
		return overran(ctx, call.err)
	}
	err := call.err
	if conn.TxStatus() == 'I' && guard.traps == 0 {
		err = errors.Join(ErrEnded, err)
	}
	switch {
	case conn.IsClosed() && !errors.Is(context.Cause(ctx), ErrStopped):
		return Blamed(Unclear, errors.Join(errors.New("the connection was lost"), err, ctx.Err()))
	case ctx.Err() != nil:
		return overran(ctx, err)
	case err != nil:
		return Blamed(Code, err)
	}
	return guard.takeBack(ctx, conn)
}

// abandon leaves the connection to code that will not return, and frees its place.
func (t *Tx) abandon(call *call) {
	l := t.lease
	conn := l.conn.Hijack()
	l.conn, t.lease = nil, nil
	t.pool.release(l)
	go func() {
		<-call.returned
		_ = conn.Close(context.Background())
	}()
}

// Usable reports whether the transaction is still open, so that a failed call can be rolled back to a savepoint.
func (t *Tx) Usable() bool {
	if t.lease == nil {
		return false
	}
	conn := t.conn.Conn().PgConn()
	return !conn.IsClosed() && !conn.IsBusy() && conn.TxStatus() != 'I'
}

// RollbackTo rolls a usable transaction back to a savepoint.
func (t *Tx) RollbackTo(ctx context.Context, savepoint string) error {
	ctx, cancel := context.WithTimeout(ctx, t.pool.Patience)
	defer cancel()
	_, err := t.conn.Exec(ctx, `ROLLBACK TO `+savepoint) // Not a batch: nothing can be prepared in a failed transaction.
	return err
}

// End rolls back, unless the transaction has committed, and gives up the connection.
func (t *Tx) End(ctx context.Context) {
	l := t.lease
	if l == nil {
		return
	}
	if t.lease = nil; l.conn.Conn().PgConn().TxStatus() != 'I' || t.lent {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.pool.Patience)
		defer cancel()
		_ = t.tx.Rollback(ctx) // A failure closes the connection, which rolls back too.
	}
	t.pool.release(l)
}
