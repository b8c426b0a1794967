package engine

import (
	"slices"
	"sync"

	"github.com/inorder/inorder/internal/wake"
)

// Notifier spares an engine and its clients in one process from waiting for each
// other's next poll. It buys speed and nothing else.
type Notifier struct {
	// Call tells the engine that work is coming.
	*wake.Call

	mu       sync.Mutex
	watchers map[string][]chan struct{}
}

// NewNotifier returns a notifier that nobody listens to yet.
func NewNotifier() *Notifier {
	return &Notifier{Call: wake.NewCall(), watchers: map[string][]chan struct{}{}}
}

// Watch returns a channel that receives when the saga ends or gets stuck here.
func (n *Notifier) Watch(id string) (ended <-chan struct{}, stop func()) {
	watcher := make(chan struct{}, 1)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.watchers[id] = append(n.watchers[id], watcher)
	return watcher, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.watchers[id] = slices.DeleteFunc(n.watchers[id], func(w chan struct{}) bool { return w == watcher })
		if len(n.watchers[id]) == 0 {
			delete(n.watchers, id)
		}
	}
}

func (n *Notifier) reportEnd(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, watcher := range n.watchers[id] {
		wake.Signal(watcher)
	}
}
