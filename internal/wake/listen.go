package wake

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
)

const (
	// relistenAfter bounds how long a connection that went silent costs wake-ups.
	relistenAfter = time.Minute
	// The back-off after an error.
	firstRetry, longestRetry = 250 * time.Millisecond, time.Minute
)

// Listen calls the function of each kind that is notified, until ctx ends. It opens
// one connection of its own. Behind a pooler, where LISTEN cannot work, it returns at once.
func Listen(ctx context.Context, db pg.DB, logger *slog.Logger, wake map[Kind]func()) {
	for failures := 0; ctx.Err() == nil; {
		period, cancel := context.WithTimeout(ctx, relistenAfter)
		listened, err := listen(period, db, wake)
		over := period.Err() != nil
		if cancel(); listened {
			failures = 0
		}
		switch {
		case errors.Is(err, store.ErrPooler):
			logger.Info("not listening for notifications, since the connection is a pooler's; polling goes on")
			return
		case !over:
			failures++
			logger.Warn("not listening for notifications; polling goes on", "error", pg.HidePassword(err))
			retry.Sleep(ctx, retry.Delay(failures, firstRetry, longestRetry))
		}
	}
}

func listen(ctx context.Context, db pg.DB, wake map[Kind]func()) (listened bool, err error) {
	pool, closePool, err := pg.OwnPool(db.Pool, 1)
	if err != nil {
		return false, err
	}
	defer closePool()
	pooled, err := pool.Acquire(ctx)
	if err != nil {
		return false, err
	}
	conn := pooled.Hijack()
	defer conn.Close(ctx)
	if err := store.Listen(ctx, conn); err != nil {
		return false, err
	}
	for _, f := range wake {
		f() // For what was missed until now.
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return true, err
		}
		for kind, f := range wake {
			// The pool's own OnNotification, if it has one, takes the payload. The notify function sends none.
			if notification == nil || notification.Payload == kind.payload(db.Schema) || notification.Payload == "" && kind == Relays {
				f()
			}
		}
	}
}
