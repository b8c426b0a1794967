package relay

import (
	"context"
	"log/slog"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/wal"
)

const (
	// restreamAfter is the wait before a broken stream is replaced. Polling covers it.
	restreamAfter = 2 * time.Second
	// checkpointEvery is how often the stream is verified, and moves the positions.
	checkpointEvery = 500 * time.Millisecond
)

// follower is the WAL source. It keeps the positions that polling keeps, so
// polling finds whatever committed before its stream began or after it broke.
type follower struct {
	db     *store.Store
	logger *slog.Logger
	// open starts a stream. It is nil if the relay only polls.
	open      func() *wal.Stream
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

// streamed is what the stream has received and the database shows.
type streamed struct {
	wal.Batch
	now store.Checkpoint
	// verified means that the stream was still whole when it had received the batch.
	verified bool
}

// peek keeps a stream open, and returns what it has for the shards. It returns nil if there is no live stream.
func (f *follower) peek(ctx context.Context, shards []store.Shard) (s *streamed, err error) {
	if f.stream == nil {
		if f.open != nil && len(shards) > 0 && isDue(f.restartAt) {
			f.stream = f.open()
		}
		return nil, nil
	}
	if live, err := f.stream.State(); !live {
		f.closeIfFailed(err)
		return nil, nil
	}
	if f.fence == 0 {
		if f.fence, err = f.db.NextTransaction(ctx); err != nil {
			return nil, err
		}
	}
	s = &streamed{verified: isDue(f.checkAt)}
	if s.now, err = f.db.Checkpoint(ctx); err != nil {
		return nil, err
	}
	s.Batch = f.stream.Peek(s.now.Snapshot, shards)
	if s.verified {
		f.checkAt = time.Now().Add(checkpointEvery)
		if f.closeIfFailed(f.stream.Verify(ctx)) {
			return nil, ctx.Err()
		}
	}
	return s, nil
}

// take moves past what peek returned.
func (f *follower) take(s *streamed, polled *source) progress {
	f.stream.Discard(s.Batch)
	passed := progress{lsn: s.Through}
	if s.verified {
		passed.positions = f.advance(polled, s.now, s.Through)
	}
	return passed
}

// advance moves the positions as far as the stream has shown to be safe.
func (f *follower) advance(polled *source, now store.Checkpoint, read store.LSN) (moved positions) {
	if !f.leads {
		return nil
	}
	if f.checkpoint != nil && read >= f.checkpoint.LSN {
		moved, f.checkpoint = polled.jump(f.checkpoint.Snapshot), nil
	}
	if f.checkpoint == nil {
		f.checkpoint = &now
	}
	return moved
}

// leadIfCaughtUp ends the polling once that has read all that the stream may have missed.
func (f *follower) leadIfCaughtUp(polled *source) {
	if !f.leads && polled.Passed(f.fence) {
		f.leads = true
		f.logger.Info("following the WAL")
	}
}

// fallBehind makes polling lead again.
func (f *follower) fallBehind() { f.fence, f.leads, f.checkpoint = 0, false, nil }

// confirm lets the server recycle the WAL up to lsn.
func (f *follower) confirm(lsn store.LSN) {
	if f.stream != nil {
		f.stream.Confirm(lsn)
	}
}

func (f *follower) closeIfFailed(err error) bool {
	if err != nil {
		f.logger.Warn("the WAL stream failed; polling until it is back", "error", err)
		f.close()
	}
	return err != nil
}

func (f *follower) close() {
	if f.stream != nil {
		f.stream.Close()
	}
	f.stream, f.restartAt = nil, time.Now().Add(restreamAfter)
	f.fallBehind()
}
