package wal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/wake"
)

// reportEvery is how often the server is told our progress, and asked for its own.
const reportEvery = time.Second

// Stream receives the events of all shards, in commit order, a page ahead of its reader.
type Stream struct {
	db     *store.Store
	schema pg.Schema
	stop   func()
	ended  chan struct{}
	// arrived is called when there are events to read; drained wakes the receiver.
	arrived func()
	drained chan struct{}

	mu   sync.Mutex
	live bool
	// publication is the version that the stream began with.
	publication string
	err         error
	changes     []change
	bytes       int
	received    store.LSN // every commit up to here has arrived
	confirmed   store.LSN
}

// Start opens a stream in the background.
func Start(pool *pgxpool.Pool, db *store.Store, schema pg.Schema, arrived func()) *Stream {
	ctx, stop := context.WithCancel(context.Background())
	s := &Stream{db: db, schema: schema, stop: stop, ended: make(chan struct{}), arrived: arrived, drained: make(chan struct{}, 1)}
	go func() {
		defer close(s.ended)
		err := s.run(ctx, pool)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.live, s.err = false, err
		arrived()
	}()
	return s
}

// Close ends the stream, and with it the slot.
func (s *Stream) Close() {
	s.stop()
	<-s.ended
}

// State reports whether every commit from now on will arrive, and why the stream ended if it has.
func (s *Stream) State() (live bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live, s.err
}

// Verify returns an error unless the server is still set up as when the stream
// went live. A stream shows no sign of having been deprived of its table.
func (s *Stream) Verify(ctx context.Context) error {
	version, err := publication(ctx, s.db, s.schema)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && version != s.publication {
		return errors.New("the publication has changed")
	}
	return err
}

// Batch is the start of what has arrived.
type Batch struct {
	Rows []*store.Row
	// Through is how far the WAL is read once the batch is.
	Through store.LSN
	// More means that events were left behind it.
	More  bool
	count int
}

// Peek returns the shards' events up to the first that now does not see. A commit
// is in the WAL before it is visible, and may yet be lost while it waits for a
// synchronous standby.
func (s *Stream) Peek(now store.Snapshot, shards []store.Shard) Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch := Batch{Through: s.received}
	for _, c := range s.changes {
		if !now.Sees(c.xid) {
			batch.Through, batch.More = c.after, true
			break
		}
		if batch.count++; slices.Contains(shards, c.shard) {
			batch.Rows = append(batch.Rows, c.row)
		}
	}
	return batch
}

// Discard drops the batch that Peek returned.
func (s *Stream) Discard(batch Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.changes[:batch.count] {
		s.bytes -= c.row.Size
	}
	s.changes = slices.Delete(s.changes, 0, batch.count)
	wake.Signal(s.drained)
}

// Confirm lets the server recycle the WAL up to lsn.
func (s *Stream) Confirm(lsn store.LSN) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed = max(s.confirmed, lsn)
}

func (s *Stream) run(ctx context.Context, pool *pgxpool.Pool) error {
	version, err := publish(ctx, s.db, s.schema)
	if err != nil {
		return err
	}
	conn, err := connect(ctx, pool)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := subscribe(ctx, conn, s.db, s.schema); err != nil {
		return err
	}
	s.mu.Lock()
	s.live, s.publication = true, version
	s.mu.Unlock()
	s.arrived()

	decoder := newDecoder()
	for heard := time.Now(); time.Since(heard) < store.Timeout; {
		s.mu.Lock()
		status := pglogrepl.StandbyStatusUpdate{WALWritePosition: pglogrepl.LSN(s.confirmed), ReplyRequested: true}
		s.mu.Unlock()
		if err := pglogrepl.SendStandbyStatusUpdate(ctx, conn, status); err != nil {
			return err
		}
		if alive, err := s.receive(ctx, conn, decoder); err != nil {
			return err
		} else if alive {
			heard = time.Now()
		}
	}
	return fmt.Errorf("nothing from the replication stream in %v", store.Timeout)
}

// receive takes in messages until the next report is due. It reports whether
// the stream showed any sign of life, or was given no chance to.
func (s *Stream) receive(ctx context.Context, conn *pgconn.PgConn, d *decoder) (alive bool, err error) {
	period, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	for ; s.awaitRoom(period); alive = true {
		msg, err := conn.ReceiveMessage(period)
		if err != nil && period.Err() != nil && !conn.IsClosed() {
			return alive, ctx.Err()
		} else if err != nil {
			return false, err
		}
		switch msg := msg.(type) {
		case *pgproto3.ErrorResponse:
			return false, pgconn.ErrorResponseToPgError(msg)
		case *pgproto3.CopyDone:
			return false, errors.New("the server ended the replication stream")
		case *pgproto3.CopyData:
			c, err := d.decode(msg.Data)
			if err != nil {
				return false, err
			}
			s.add(c, d.received)
		}
	}
	return true, ctx.Err()
}

func (s *Stream) add(c change, received store.LSN) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = received
	if c.row != nil {
		s.changes, s.bytes = append(s.changes, c), s.bytes+c.row.Size
		s.arrived()
	}
}

func (s *Stream) awaitRoom(ctx context.Context) bool {
	for ctx.Err() == nil {
		s.mu.Lock()
		room := len(s.changes) < store.PageRows && s.bytes < store.PageBytes
		s.mu.Unlock()
		if room {
			return true
		}
		select {
		case <-s.drained:
		case <-ctx.Done():
		}
	}
	return false
}
