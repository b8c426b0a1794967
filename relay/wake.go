package relay

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
)

// signal is a wake-up call that never blocks and is never lost.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wake makes the relay look for new events now. Call it after a commit to
// spare an idle relay in the same process its pause. It never blocks.
func (r *Relay) Wake() { r.woken.notify() }

// relistenAfter bounds how long a connection that went silent costs wake-ups.
const relistenAfter = time.Minute

// listen wakes the relay on each notification from the notify function.
func (r *Relay) listen(ctx context.Context, pool *pgxpool.Pool) {
	for ctx.Err() == nil {
		period, cancel := context.WithTimeout(ctx, relistenAfter)
		if err := r.listenUntil(period, pool); period.Err() == nil {
			r.config.Logger.Warn("not listening for notifications; polling goes on", "error", err)
			retry.Sleep(ctx, longestReconnect)
		}
		cancel()
	}
}

func (r *Relay) listenUntil(ctx context.Context, pool *pgxpool.Pool) error {
	pooled, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack() // It must not take up a place in the pool.
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, store.Listen)
	for err == nil {
		r.Wake()
		_, err = conn.WaitForNotification(ctx)
	}
	return err
}
