package relay

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/wal"
)

// restreamAfter is the wait before a broken stream is replaced. Polling covers it.
const restreamAfter = 2 * time.Second

// follower is the WAL source. It keeps the positions that polling keeps, so
// polling finds whatever committed before its stream began or after it broke.
type follower struct {
	stream    *wal.Stream
	restartAt time.Time
	// The stream may have missed transactions below fence. Once polling has
	// passed them all, the stream leads and polling stops.
	fence int64
	leads bool
	// checkpoint becomes the position once the stream is read up to its LSN.
	checkpoint *store.Checkpoint
	checkAt    time.Time
}

func (f *follower) close() {
	if f.stream != nil {
		f.stream.Close()
	}
	*f = follower{restartAt: time.Now().Add(restreamAfter)}
}

// fallBehind makes polling lead again: shards were gained whose events the stream has dropped.
func (f *follower) fallBehind() { f.fence, f.leads, f.checkpoint = 0, false, nil }

// streaming keeps a stream open, and reports whether it can be read.
func (t *term) streaming() bool {
	f := &t.follower
	if f.stream == nil {
		if t.config.Source == WAL && len(t.shards) > 0 && isDue(f.restartAt) {
			f.stream = wal.Start(t.pool, t.db, pg.Schema(t.config.Schema), t.Wake)
		}
		return false
	}
	live, err := f.stream.State()
	if err != nil {
		t.dropStream(err)
	}
	return live
}

func (t *term) dropStream(cause error) {
	t.config.Logger.Warn("the WAL stream failed; polling until it is back", "error", cause)
	t.follower.close()
}

// follow offers the window what the stream has received.
func (t *term) follow(ctx context.Context) (found, more bool, err error) {
	f := &t.follower
	if f.fence == 0 {
		if f.fence, err = t.db.NextTransaction(ctx); err != nil {
			return false, false, err
		}
	}
	now, err := t.db.Checkpoint(ctx)
	if err != nil {
		return false, false, err
	}
	batch := f.stream.Peek(now.Snapshot, t.shards)
	checking := isDue(f.checkAt)
	if checking {
		f.checkAt = time.Now().Add(renewEvery)
		if err := f.stream.Verify(ctx); err != nil {
			t.dropStream(err)
			return false, false, ctx.Err()
		}
	}
	err = t.admit(ctx, batch.Rows, func() progress {
		f.stream.Discard(batch)
		passed := progress{lsn: batch.Through}
		if checking {
			passed.positions = f.advance(&t.source, now, batch.Through)
		}
		return passed
	})
	if err == nil && !f.leads && len(t.rebuilds) == 0 && t.source.passed(f.fence) {
		f.leads = true
		t.config.Logger.Info("following the WAL")
	}
	return len(batch.Rows) > 0, batch.More, err
}

// advance moves the positions as far as the stream has shown to be safe.
func (f *follower) advance(s *source, now store.Checkpoint, read store.LSN) (moved positions) {
	if !f.leads {
		return nil
	}
	if f.checkpoint != nil && read >= f.checkpoint.LSN {
		moved, f.checkpoint = s.jump(f.checkpoint.Snapshot), nil
	}
	if f.checkpoint == nil {
		f.checkpoint = &now
	}
	return moved
}
