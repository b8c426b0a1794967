package engine

import (
	"slices"
	"sync"
)

// Bell spares an engine and its clients in one process from waiting for each
// other's next poll. It buys speed and nothing else.
type Bell struct {
	rung chan struct{}

	mu       sync.Mutex
	watchers map[string][]chan struct{}
}

// NewBell returns a bell that nobody listens to yet.
func NewBell() *Bell {
	return &Bell{rung: make(chan struct{}, 1), watchers: map[string][]chan struct{}{}}
}

// Ring tells the engine that work is coming.
func (b *Bell) Ring() { ring(b.rung) }

// Watch returns a channel that receives when the saga ends or gets stuck here.
func (b *Bell) Watch(id string) (ended <-chan struct{}, stop func()) {
	watcher := make(chan struct{}, 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers[id] = append(b.watchers[id], watcher)
	return watcher, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watchers[id] = slices.DeleteFunc(b.watchers[id], func(w chan struct{}) bool { return w == watcher })
		if len(b.watchers[id]) == 0 {
			delete(b.watchers, id)
		}
	}
}

func (b *Bell) announce(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, watcher := range b.watchers[id] {
		ring(watcher)
	}
}

func ring(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
