package relay

import (
	"context"
	"maps"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
)

// Idle aggregates are saved this often; busy ones and positions, more rarely.
const saveEvery, saveAllEvery = 100 * time.Millisecond, time.Second

// saver writes what the window has learned, while the session goes on reading.
type saver struct {
	db         *store.Store
	dispatcher *dispatcher
	owner      string
	// collected is told of each save's holds as it begins, and saved how far the WAL is settled once it ends.
	collected func([]cursor.Raise)
	saved     func(store.LSN)

	// pages has the progress of each page that the window has not settled, oldest first.
	pages []progress
	// current is the save under way. There is one at a time, and it is kept until it has succeeded.
	current       *save
	next, nextAll time.Time
}

type save struct {
	changes cursor.Changes
	progress
	outcome chan error
}

func (s *saver) saveIfDue(ctx context.Context) error {
	if !isDue(s.next) && s.dispatcher.load().Changed < store.PageRows {
		return nil
	}
	return s.start(ctx, isDue(s.nextAll))
}

// saveAll returns once the database knows all that the window does.
func (s *saver) saveAll(ctx context.Context) error {
	if err := s.start(ctx, true); err != nil {
		return err
	}
	return s.finish(ctx)
}

// start begins a save. For all, see [cursor.Window.Collect].
func (s *saver) start(ctx context.Context, all bool) error {
	if err := s.finish(ctx); err != nil {
		return err
	}
	current := &save{progress: progress{positions: positions{}}, outcome: make(chan error, 1)}
	s.dispatcher.with(func(w *cursor.Window) { current.changes = w.Collect(all) })
	for _, page := range s.pages[:current.changes.Settled] {
		maps.Copy(current.positions, page.positions)
		current.lsn = max(current.lsn, page.lsn)
	}
	s.current, s.pages, s.next = current, s.pages[current.changes.Settled:], time.Now().Add(saveEvery)
	if all {
		s.nextAll = time.Now().Add(saveAllEvery)
	}
	s.collected(current.changes.Raises)
	go func() { current.outcome <- s.write(ctx, current) }()
	return nil
}

func (s *saver) write(ctx context.Context, current *save) error {
	return s.db.Save(ctx, current.changes, store.Positions{Owner: s.owner, Snapshots: current.positions})
}

// finish waits for the save under way, and tries it again if it has failed.
func (s *saver) finish(ctx context.Context) error {
	current := s.current
	if current == nil {
		return nil
	}
	if err := <-current.outcome; err != nil {
		if err := s.write(ctx, current); err != nil {
			current.outcome <- err // for the next call
			return err
		}
	}
	s.current = nil
	s.dispatcher.with(func(w *cursor.Window) { w.Forget(current.changes) })
	s.saved(current.lsn)
	return nil
}
