package relay

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/retry"
)

// Wake makes the relay look for new events now. Call it after a commit to
// spare an idle relay in the same process its pause. It never blocks.
func (r *Relay) Wake() { r.woken.notify() }

// relistenAfter bounds how long a connection that went silent costs wake-ups.
const relistenAfter = time.Minute

// listen wakes the relay on each notification from the notify function.
func (r *Relay) listen(ctx context.Context) {
	for ctx.Err() == nil {
		period, cancel := context.WithTimeout(ctx, relistenAfter)
		if err := r.listenUntil(period); period.Err() == nil {
			r.config.Logger.Warn("not listening for notifications; polling goes on", "error", err)
			retry.Sleep(ctx, longestReconnect)
		}
		cancel()
	}
}

func (r *Relay) listenUntil(ctx context.Context) error {
	pooled, err := r.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack() // It must not take up a place in the pool.
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `LISTEN inorder`)
	for err == nil {
		r.Wake()
		_, err = conn.WaitForNotification(ctx)
	}
	return err
}
