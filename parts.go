package inorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// parts is what a service runs. One that it has no use for is nil.
type parts struct {
	relay     *relay.Relay
	engine    *saga.Engine
	router    *message.Router
	consumers []*consumer.Consumer
	handlers  []*message.Handler
	clients   []io.Closer
	// topics are those that each consumer reads, and miswired is what was last found wrong with them.
	topics   map[string][]string
	miswired atomic.Pointer[error]
	// stopping is closed once they are told to stop.
	stopping <-chan struct{}
}

func (p *parts) close() {
	for _, client := range p.clients {
		_ = client.Close() // What it has not had confirmed or committed comes again.
	}
}

// assemble ends the wiring, checks it, and makes the parts.
func (s *Service) assemble(ctx context.Context, p *parts) (err error) {
	if err := s.seal(p); err != nil {
		return err
	}
	if err := migrations.Check(ctx, s.pool, s.config.Schema); err != nil {
		return err
	}
	if err := s.checkMove(ctx, p); err != nil {
		return err
	}
	if !s.config.NoRelay {
		if p.relay, err = s.newRelay(p); err != nil {
			return err
		}
		// Its Run does too, but by then consumers could have applied another cluster's events.
		if err := p.relay.Check(ctx); err != nil {
			return err
		}
	}
	var policy store.Policy
	if len(p.consumers) > 0 {
		if err := s.db().Run(ctx, store.ReadPolicy(&policy)); err != nil {
			return err
		}
	}
	for _, c := range p.consumers {
		subscriber, err := s.newSubscriber(s.config.group(c.Name()))
		if err != nil {
			return fmt.Errorf("consumer %q: %w", c.Name(), err)
		}
		p.clients = append(p.clients, subscriber)
		p.topics[c.Name()] = s.topicsOf(c, policy)
		for _, topic := range p.topics[c.Name()] {
			p.handlers = append(p.handlers, c.AddTo(s.router, topic, subscriber))
		}
	}
	if len(s.router.Handlers()) > 0 { // Without any, a router does not stop with its context.
		p.router = s.router
	}
	if p.engine != nil {
		err = p.engine.Check(ctx) // Its Run does too, but by then the service would have said that it is ready.
	}
	if p.relay == nil && p.engine == nil && p.router == nil {
		return errors.New("there is nothing to run: Config.NoRelay is set, and nothing was added")
	}
	return err
}

// seal refuses further additions, and reports every mistake that needs no database to see.
func (s *Service) seal(p *parts) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.started {
		return errors.New("Run was called before; a service runs once")
	}
	s.started = true
	refuse := func(format string, args ...any) { s.mistakes = append(s.mistakes, fmt.Errorf(format, args...)) }

	if len(s.definitions) > 0 {
		config := s.config.Sagas
		config.Client = s.sagas
		engine, err := saga.NewEngine(s.pool, config, s.definitions...)
		if err != nil {
			return errors.Join(append(s.mistakes, err)...)
		}
		p.engine = engine
		replies := s.config.consumerOfReplies()
		if _, named := s.config.Consumers[replies]; named || len(engine.CommandTopics()) > 0 { // Otherwise it needs no reply topic.
			engine.HandleReplies(s.consumer(replies))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.participants)) {
		if len(s.participants[name].Commands()) == 0 {
			refuse("participant %q has no function: give it one with saga.Handle", name)
		}
	}
	groups := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.consumers)) {
		c, group := s.consumers[name], s.config.group(name)
		if len(c.AggregateTypes())+len(s.config.Consumers[name].Topics) == 0 {
			refuse("consumer %q has no handler: give it one with consumer.On", name)
		}
		if other, taken := groups[group]; taken {
			refuse("consumers %q and %q have one group, %q, so each would get half of the events", other, name, group)
		}
		groups[group], p.consumers = name, append(p.consumers, c)
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Consumers)) {
		if s.consumers[name] == nil {
			refuse("Config.Consumers names %q, but the service's consumers are %q", name, slices.Sorted(maps.Keys(s.consumers)))
		}
		for _, participant := range s.config.Consumers[name].Participants {
			if s.participants[participant] == nil {
				refuse("Config.Consumers[%q] names participant %q, which was not added", name, participant)
			}
		}
	}
	return errors.Join(s.mistakes...)
}

func (s *Service) db() pg.DB { return pg.DB{Pool: s.pool, Schema: pg.Schema(s.config.Schema)} }

func (s *Service) newRelay(p *parts) (*relay.Relay, error) {
	if s.config.Publisher != nil {
		return relay.New(s.pool, s.config.Publisher, s.config.Relay)
	}
	publisher, err := kafka.NewPublisher(s.config.Broker)
	if err != nil {
		return nil, err
	}
	p.clients = append(p.clients, publisher)
	return relay.New(s.pool, publisher, s.config.Relay)
}

func (s *Service) newSubscriber(group string) (message.Subscriber, error) {
	if s.config.Subscriber != nil {
		return s.config.Subscriber(group)
	}
	return kafka.NewSubscriber(s.config.Broker, group)
}
