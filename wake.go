package inorder

import (
	"context"
	"sync"

	"github.com/inorder/inorder/internal/wake"
)

// wakeRelays spares relays their pause. Another replica's may own the shard.
func (s *Service) wakeRelays() {
	if p := s.running.Load(); p != nil && p.relay != nil {
		p.relay.Wake()
	}
	s.otherRelays.Send()
}

// listen has other replicas wake this one's relay and engine, until stop is called.
func (s *Service) listen(ctx context.Context, p *parts) (stop func()) {
	wakers := map[wake.Kind]func(){}
	if p.relay != nil && !s.config.Relay.Listen {
		wakers[wake.Relays] = p.relay.Wake
	}
	if p.engine != nil {
		wakers[wake.Engines] = wake.Of(s.sagas).Here
	}
	ctx, cancel := context.WithCancel(ctx)
	var listening sync.WaitGroup
	if len(wakers) > 0 {
		listening.Go(func() { wake.Listen(ctx, s.db(), s.config.Logger, wakers) })
	}
	return func() { cancel(); listening.Wait() }
}
