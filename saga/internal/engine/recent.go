package engine

import (
	"maps"
	"sync"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// recentProgress spares reading a saga that this engine has just saved. Reading a
// wide one takes longer than many of its steps.
type recentProgress struct {
	mu    sync.Mutex
	saved map[revision]savedProgress
}

type revision struct {
	instance string
	number   int32
}

type savedProgress struct {
	*storedProgress
	at time.Time
}

const (
	// recentFor is too short for a failover, after which a revision's number could come again.
	recentFor = time.Second
	maxRecent = 64
)

func (r *recentProgress) keep(s *store.LockedSaga, progress *storedProgress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.saved == nil {
		r.saved = map[revision]savedProgress{}
	}
	maps.DeleteFunc(r.saved, func(_ revision, p savedProgress) bool { return time.Since(p.at) > recentFor })
	if len(r.saved) < maxRecent {
		r.saved[revision{s.Instance, s.Revision}] = savedProgress{progress, time.Now()}
	}
}

// take returns the saga's progress, or nil. The caller may change it.
func (r *recentProgress) take(s *store.LockedSaga) *storedProgress {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := revision{s.Instance, s.Revision}
	p := r.saved[key]
	if delete(r.saved, key); time.Since(p.at) > recentFor {
		return nil
	}
	return p.storedProgress
}
