// Package inorder publishes events from PostgreSQL to Kafka, in order per
// aggregate, applies each of them once, and runs sagas.
//
// A [Service] is all of that for one program. It is made of the packages relay,
// consumer, saga and kafka, which also work on their own.
package inorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/eventtx"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/internal/wake"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/saga"
)

// Service is a relay, and the consumers, sagas and participants that are added
// to it before [Service.Run]. Mistakes in adding them are Run's error, and adding
// one after Run panics. It is safe for concurrent use.
type Service struct {
	config Config
	pool   *pgxpool.Pool
	router *message.Router
	// routerLent means that the router may have middleware.
	routerLent atomic.Bool
	sagas      *saga.Client
	// relays is for those of other processes.
	relays *wake.Call
	// running holds the parts from when all have started until Run returns.
	running atomic.Pointer[parts]

	mu           sync.Mutex
	started      bool
	mistakes     []error
	names        map[string]bool // those given to Consumer
	consumers    map[string]*consumer.Consumer
	participants map[string]*saga.Participant
	definitions  []saga.AnyDefinition
}

// New returns a service on pool, which stays the caller's to use and to close.
// It touches neither the database nor the broker.
func New(pool *pgxpool.Pool, config Config) (*Service, error) {
	if pool == nil {
		return nil, errors.New("inorder: pool is nil")
	}
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("inorder: %w", err)
	}
	sagas, err := saga.NewClient(pool, config.Schema)
	if err != nil {
		return nil, err
	}
	return &Service{
		config: config, pool: pool, sagas: sagas, relays: wake.NewCall(), router: message.NewDefaultRouter(routerLogger(config.Logger)),
		names: map[string]bool{}, consumers: map[string]*consumer.Consumer{}, participants: map[string]*saga.Participant{},
	}, nil
}

// Migrate creates or upgrades the service's schema; see [migrations.Up]. Run
// never does so unasked, since that takes other rights and concerns all replicas.
func (s *Service) Migrate(ctx context.Context) error {
	return migrations.Up(ctx, s.pool, s.config.Schema)
}

// Router returns the router that feeds the consumers, for middleware and for
// Watermill handlers of your own. Run runs it.
func (s *Service) Router() *message.Router {
	s.routerLent.Store(true)
	return s.router
}

// partsContext returns the context under which the parts run.
func (s *Service) partsContext(ctx context.Context) context.Context {
	if !s.routerLent.Load() {
		ctx = usertx.Direct(ctx)
	}
	return eventtx.WithOutbox(ctx, s.config.outbox(), s.wakeRelays)
}

// Consumer adds a consumer, to register all its handlers on: a name can be added only once.
// It reads the topics of the aggregate types that they take, in the group "<service>.<name>".
func (s *Service) Consumer(name string) *consumer.Consumer {
	defer s.wiring()()
	if s.names[name] {
		return s.standIn(fmt.Errorf("consumer %q is added twice; call Consumer once, and register all its handlers on the result", name))
	}
	s.names[name] = true
	return s.consumer(name)
}

// Participant adds a participant, to register functions on with [saga.Handle].
// Its commands come through the consumer "<name>.commands".
func (s *Service) Participant(name string) *saga.Participant {
	defer s.wiring()()
	if s.participants[name] != nil {
		return s.standInParticipant(name, fmt.Errorf("participant %q is added twice; call Participant once, and register all its functions on the result", name))
	}
	p, err := saga.NewParticipant(s.consumer(s.config.consumerOfCommands(name)),
		saga.ParticipantConfig{Name: name, Schema: s.config.Schema, MaxEventBytes: s.config.MaxEventBytes, Logger: s.config.Logger})
	if err != nil {
		return s.standInParticipant("unused", err)
	}
	s.participants[name] = p
	return p
}

// Sagas has the service run sagas of the given definitions. Their replies come
// through the topic and the consumer "<service>.replies".
//
// It returns the client that starts, signals and reads sagas. Without
// definitions it does only that, and may be called at any time.
func (s *Service) Sagas(definitions ...saga.AnyDefinition) *saga.Client {
	if len(definitions) > 0 {
		defer s.wiring()()
		s.definitions = append(s.definitions, definitions...)
	}
	return s.sagas
}

// wiring locks the service for an addition.
func (s *Service) wiring() (unlock func()) {
	s.mu.Lock()
	if s.started {
		s.mu.Unlock()
		panic("inorder: add consumers, participants and sagas before Run")
	}
	return s.mu.Unlock
}

// consumer returns the consumer of that name, which it makes at first.
func (s *Service) consumer(name string) *consumer.Consumer {
	if c := s.consumers[name]; c != nil {
		return c
	}
	if !isConsumerName(name) {
		return s.standIn(fmt.Errorf(`consumer %.80q: a name must be text with no space at either end`, name))
	}
	config := s.config.Consumers[name].Config
	config.Name, config.Schema = name, s.config.Schema
	config.Logger = cmp.Or(config.Logger, s.config.Logger)
	config.MeterProvider = cmp.Or(config.MeterProvider, s.config.MeterProvider)
	config.TracerProvider = cmp.Or(config.TracerProvider, s.config.TracerProvider)
	c, err := consumer.New(s.pool, config)
	if err != nil {
		return s.standIn(fmt.Errorf("consumer %.80q: %w", name, err))
	}
	s.consumers[name] = c
	return c
}

// standIn notes a mistake, and returns a consumer that lets the wiring go on until Run reports it.
func (s *Service) standIn(mistake error) *consumer.Consumer {
	s.mistakes = append(s.mistakes, mistake)
	c, _ := consumer.New(s.pool, consumer.Config{Name: "unused"}) // Nothing there can be refused.
	return c
}

func (s *Service) standInParticipant(name string, mistake error) *saga.Participant {
	p, _ := saga.NewParticipant(s.standIn(mistake), saga.ParticipantConfig{Name: name}) // The name is a fit one.
	return p
}

// routerLogger keeps the router's many lines about starting and stopping out of the usual log.
func routerLogger(logger *slog.Logger) watermill.LoggerAdapter {
	return watermill.NewSlogLoggerWithLevelMapping(logger, map[slog.Level]slog.Level{slog.LevelInfo: slog.LevelDebug})
}
