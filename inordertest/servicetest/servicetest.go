// Package servicetest runs a service's own wiring in a test, on a real PostgreSQL and with no Kafka.
//
//	app := servicetest.New(t)
//	wire(app.Service) // the function that main calls
//	placeOrder(ctx, app.Service)
//	app.Settle()
package servicetest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// Service is an [inorder.Service] that belongs to one test.
type Service struct {
	*inorder.Service
	// DB has the service's schema, and a pool for the test's own tables.
	DB *inordertest.DB
	// Broker has all that was published. Publish to it to play another service.
	Broker *inordertest.Broker

	t    testing.TB
	name string
	// all holds the services that share the broker, this one among them.
	all   *[]*Service
	start sync.Once
	// stopped ends when Run returns, with its error as the cause.
	stopped context.Context
}

// New returns a service on a fresh schema. It runs from the first [Service.Start]
// or [Service.Settle] until the test ends, and logs to the test's output.
func New(t testing.TB) *Service {
	t.Helper()
	return NewWith(t, inorder.Config{})
}

// NewWith is [New] with your own settings, such as those of main. The schema, the
// broker and the way to publish are replaced.
func NewWith(t testing.TB, config inorder.Config) *Service {
	t.Helper()
	broker := inordertest.NewBroker()
	t.Cleanup(func() { _ = broker.Close() })
	config.Name = cmp.Or(config.Name, "test")
	return newService(t, config, broker, new([]*Service))
}

// Beside returns another service, with a fresh schema of its own, on the same
// broker. It needs a name of its own. Starting or settling either does so to both.
func (s *Service) Beside(config inorder.Config) *Service {
	s.t.Helper()
	if slices.ContainsFunc(*s.all, func(other *Service) bool { return other.name == config.Name }) {
		s.t.Fatalf("servicetest: two services are named %q, so they would take each other's replies", config.Name)
	}
	return newService(s.t, config, s.Broker, s.all)
}

func newService(t testing.TB, config inorder.Config, broker *inordertest.Broker, all *[]*Service) *Service {
	t.Helper()
	s := &Service{DB: inordertest.NewDB(t), Broker: broker, t: t, name: config.Name, all: all}
	*all = append(*all, s)

	config.Schema, config.NoRelay = s.DB.Schema, false
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(t.Output(), nil)))
	config.Publisher = s.Broker
	config.Subscriber = func(string) (message.Subscriber, error) { return shared{s.Broker}, nil }
	config.Relay.Source, config.Relay.IdlePoll = "", cmp.Or(config.Relay.IdlePoll, pause)
	config.Sagas.PollInterval = cmp.Or(config.Sagas.PollInterval, pause)
	var err error
	if s.Service, err = inorder.New(s.DB.Pool, config); err != nil {
		t.Fatal(err)
	}
	return s
}

const (
	// pause keeps an idle part from slowing the test.
	pause = 20 * time.Millisecond
	// patience bounds a wait that the caller did not.
	patience = time.Minute
)

// shared is a subscriber that one consumer's end does not close for all.
type shared struct{ message.Subscriber }

func (shared) Close() error { return nil }

// Start runs the service, unless it is running, and returns once it is ready.
// It fails the test if the wiring is refused.
func (s *Service) Start() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	if err := s.run(ctx); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Service) run(ctx context.Context) error {
	for _, one := range *s.all {
		one.start.Do(func() {
			stopped, stop := context.WithCancelCause(context.Background())
			one.stopped = stopped
			go func() { stop(one.Run(s.t.Context())) }()
			s.t.Cleanup(func() { <-stopped.Done() })
		})
	}
	return s.poll(ctx, func() (bool, error) {
		return !slices.ContainsFunc(*s.all, func(one *Service) bool { return one.Ready() != nil }), nil
	})
}

// poll waits until done, for as long as every service runs.
func (s *Service) poll(ctx context.Context, done func() (bool, error)) error {
	return tether.Poll(ctx, func() (bool, error) {
		for _, one := range *s.all {
			if err := context.Cause(one.stopped); err != nil {
				return false, err
			}
		}
		return done()
	})
}
