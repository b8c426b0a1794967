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
	s.relays.Wake()
}

// shareWakeUps has this replica and the others wake each other, until stop is called.
func (s *Service) shareWakeUps(ctx context.Context, p *parts) (stop func()) {
	wakers := map[wake.Kind]func(){}
	if p.relay != nil && !s.config.Relay.Listen {
		wakers[wake.Relays] = p.relay.Wake
	}
	if p.engine != nil {
		wakers[wake.Engines] = wake.Of(s.sagas).Here
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { s.relays.Forward(ctx, s.db(), wake.Relays) })
	running.Go(func() { wake.Of(s.sagas).Forward(ctx, s.db(), wake.Engines) })
	if len(wakers) > 0 {
		running.Go(func() { wake.Listen(ctx, s.db(), s.config.Logger, wakers) })
	}
	return func() { cancel(); running.Wait() }
}
