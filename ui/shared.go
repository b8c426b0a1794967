package ui

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

const (
	// readingPause is the least time between the end of one reading and the start of the next.
	readingPause = 1500 * time.Millisecond
	// staleAfter is the age at which a reading is no longer trusted, and how long one may take.
	staleAfter = 10 * time.Second
	// maxKeys bounds the readings that are kept of one kind.
	maxKeys = 64
)

var errBusy = errors.New("too many different pages are open")

// A reading is the last value that was read, and what has happened since.
type reading[V any] struct {
	Value V
	freshness
}

type freshness struct {
	// At is when the reading of the value began. It is zero if there has been none.
	At time.Time
	// Err is that of the last attempt.
	Err error
}

// Life is how much longer the value may pass for current.
func (f freshness) Life() time.Duration {
	if f.Err != nil {
		return 0
	}
	return max(time.Until(f.At.Add(staleAfter)), 0)
}

// Current says whether the value may pass for current.
func (f freshness) Current() bool { return f.Life() > 0 }

// shared caches readings by key, so that the load on the database does not grow with the number
// of open pages. It makes one reading at a time, whatever the key, and only when a request asks.
type shared[K comparable, V any] struct {
	read func(context.Context, K) (V, error)

	reading sync.Mutex // held during a reading
	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	reading[V]
	// done is nil unless a reading is under way.
	done chan struct{}
	// next is the earliest time for another.
	next time.Time
}

// get returns a recent reading or, if ctx ends first, the one before.
func (s *shared[K, V]) get(ctx context.Context, key K) reading[V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entry(key)
	if e == nil {
		return reading[V]{freshness: freshness{Err: errBusy}}
	}
	if e.done == nil && time.Now().After(e.next) {
		e.done = make(chan struct{})
		go s.refresh(context.WithoutCancel(ctx), key, e)
	}
	if done := e.done; done != nil {
		s.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return e.reading
}

// entry finds or adds the key's entry, and drops those that nobody asks for. It returns nil if there is no room.
func (s *shared[K, V]) entry(key K) *entry[V] {
	if s.entries == nil {
		s.entries = map[K]*entry[V]{}
	}
	if s.entries[key] == nil {
		maps.DeleteFunc(s.entries, func(_ K, e *entry[V]) bool {
			return e.done == nil && (time.Since(e.next) > staleAfter || len(s.entries) == maxKeys && time.Now().After(e.next))
		})
		if len(s.entries) < maxKeys {
			s.entries[key] = &entry[V]{}
		}
	}
	return s.entries[key]
}

func (s *shared[K, V]) refresh(ctx context.Context, key K, e *entry[V]) {
	ctx, cancel := context.WithTimeout(ctx, staleAfter)
	defer cancel()
	s.reading.Lock()
	began := time.Now()
	value, err := s.read(ctx, key)
	s.reading.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Err = err; err == nil {
		e.Value, e.At = value, began
	}
	close(e.done)
	e.done, e.next = nil, time.Now().Add(readingPause)
}
