package inorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// Run runs the service until ctx ends, or the process gets SIGTERM or SIGINT. Then
// it takes no new work, gives running work 25 seconds to finish, publishes what
// has committed, and returns nil. A second signal ends the process.
//
// It returns an error if the service cannot start, and outlasts later outages.
// A service runs once.
func (s *Service) Run(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer context.AfterFunc(ctx, func() {
		stop()
		s.config.Logger.Info("service stopping", "cause", context.Cause(ctx))
	})()

	p := parts{stopping: ctx.Done(), topics: map[string][]string{}}
	defer p.close()
	err := s.assemble(ctx, &p)
	if err == nil {
		s.running.Store(&p)
		defer s.running.Store(nil)
		defer s.shareWakeUps(ctx, &p)()
		err = s.run(s.partsContext(ctx), &p)
	}
	if err == nil || ctx.Err() != nil && errors.Is(err, ctx.Err()) { // Being stopped while starting is a clean stop too.
		return nil
	}
	return fmt.Errorf("inorder: service %s: %w", s.config.Name, err)
}

// run stops all parts when one cannot start, and the relay last.
func (s *Service) run(ctx context.Context, p *parts) error {
	ctx, stopWork := context.WithCancel(ctx)
	defer stopWork()
	publishing, stopPublishing := context.WithCancel(context.WithoutCancel(ctx))
	var relay, work errgroup.Group
	start := func(group *errgroup.Group, ctx context.Context, run func(context.Context) error) {
		group.Go(func() error {
			defer stopWork()
			return run(ctx)
		})
	}
	if p.relay != nil {
		start(&relay, publishing, p.relay.Run)
	}
	if p.engine != nil {
		start(&work, ctx, p.engine.Run)
	}
	if p.router != nil {
		start(&work, ctx, p.route)
	}
	s.watchWiring(ctx, p)
	<-ctx.Done()
	err := work.Wait()
	stopPublishing()
	return errors.Join(err, relay.Wait())
}

func (p *parts) route(ctx context.Context) error {
	err := p.router.Run(ctx)
	if err != nil { // A router that cannot start one handler does not wait for the others.
		for _, handler := range p.handlers {
			if stopped := handler.Stopped(); stopped != nil {
				<-stopped
			}
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return cmp.Or(err, errors.New("the router was closed, or all of its subscriptions ended"))
}
