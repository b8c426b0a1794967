package consumer

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// chainFor is how long a worker keeps a connection from one event to the next,
	// so that the pool's other users get their turn. It is also how long a
	// transaction that was begun ahead waits for its event to pass the middleware.
	chainFor = 25 * time.Millisecond
	// chainPause follows a transaction that was begun in vain.
	chainPause = time.Second
)

// chain saves a worker with a backlog a round trip for each event: the commit of
// one carries the BEGIN and the cursor's lock of the next.
type chain struct {
	queue *queue
	// next has been taken from the queue, and is the worker's next job.
	next job
	// ahead was begun for the worker's current or next job.
	ahead       *ahead
	pausedUntil time.Time
}

// ahead is the outcome of [Consumer.beginStep], before the step.
type ahead struct {
	entry   *entry
	streams []stream
	t       *transaction
	err     error

	expiry *time.Timer
	// once settles whether the step gets the transaction, or it is rolled back.
	once sync.Once
}

// take waits for the worker's next job.
func (ch *chain) take() job {
	j := ch.next
	if ch.next = (job{}); j.group == nil {
		j = ch.queue.take()
	}
	if j.group != nil && j.group[0].isChainable() {
		j.group[0].chain = ch
	}
	return j
}

// isChainable leaves out batches, which have little to gain, and all that is unusual.
func (d *delivery) isChainable() bool {
	return d.live != nil && !d.route.batched && d.route != notEvent
}

// extend takes the next job, if t's commit should begin its transaction.
func (ch *chain) extend(t *transaction) bool {
	if ch == nil || ch.next.group != nil || !t.c.mayChain || t.shown.lent {
		return false
	}
	if now := time.Now(); now.Sub(t.acquired) > t.c.chainFor || now.Before(ch.pausedUntil) {
		return false
	}
	ch.next = ch.queue.takeIf((*delivery).isChainable)
	return ch.next.group != nil
}

// commit commits t, and hands its connection to the next job's transaction.
func (ch *chain) commit(ctx context.Context, t *transaction, timeout time.Duration) *setback {
	a := &ahead{entry: ch.next.group[0].entry}
	a.streams = streamsOf([]*entry{a.entry})
	var batch pgx.Batch
	batch.BeginTx(pgx.TxOptions{BeginQuery: `COMMIT AND CHAIN`})
	t.c.queueLock(&batch, a.streams)

	t.shown.Tx = closedTx() // The handler may have kept it, and pgx does not know that it ends here.
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	results := t.conn.SendBatch(bounded, &batch)
	if _, err := results.Exec(); err != nil {
		_ = results.Close()
		ch.pause()
		ch.queue.putBack(ch.next) // This event's retries must not hold it up.
		ch.next = job{}
		if conn := t.conn.Conn().PgConn(); !conn.IsClosed() && conn.TxStatus() != 'I' {
			return &setback{onDatabase, err} // The batch was refused before its COMMIT ran.
		}
		return t.commitFailed(err)
	}
	next := &transaction{c: t.c, conn: t.conn, acquired: t.acquired}
	t.conn = nil
	if a.t, a.err = next.open(bounded, results); a.err != nil && !isLockTimeout(a.err) {
		ch.pause() // The chain may be the cause, since it inherits READ ONLY. The step begins anew.
		return nil
	}
	// Middleware may be slow, or wait for this very connection.
	a.expiry = time.AfterFunc(t.c.chainFor, func() { a.once.Do(func() { a.rollBack(ctx) }) })
	ch.ahead = a
	return nil
}

// claim returns what was begun for e, unless it has expired.
func (ch *chain) claim(e *entry) (claimed *ahead) {
	if ch == nil || ch.ahead == nil || ch.ahead.entry != e {
		return nil
	}
	a := ch.ahead
	ch.ahead = nil
	a.expiry.Stop()
	if a.once.Do(func() { claimed = a }); claimed == nil {
		ch.pause()
	}
	return claimed
}

// drop rolls back what was begun for e, if its step has not claimed it.
func (ch *chain) drop(ctx context.Context, e *entry) {
	ch.claim(e).rollBack(ctx)
}

func (a *ahead) rollBack(ctx context.Context) {
	if a != nil && a.t != nil {
		a.t.end(ctx)
	}
}

func (ch *chain) pause() { ch.pausedUntil = time.Now().Add(chainPause) }
