package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/examples/saga-travel/travel"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// day is the time between reminders.
const day = 500 * time.Millisecond

// The services, each of which has a database.
const (
	agency  = "agency"
	airline = "airline"
	hotels  = "hotels"
)

// A role tells a child process which service to run, and where.
type role struct {
	Service string
	Replica int

	Run         string // the stage's name
	DatabaseURL string
	Brokers     []string
	ProviderURL string
	// WebhookAddr is where a replica of the agency listens.
	WebhookAddr string
}

func (r role) String() string { return fmt.Sprintf("%s-%d", r.Service, r.Replica) }

// name is that of the service and of its database. Like the topics, it lets runs share servers.
func (r role) name() string { return r.Run + "_" + r.Service }

func (r role) topics() map[string]string {
	topics := map[string]string{}
	for _, name := range []string{"airline.commands", "hotels.commands", "replies", travel.MailWritten.AggregateType} {
		topics[name] = r.Run + "." + name
	}
	return topics
}

func (r role) booking() *saga.Definition[travel.Trip] {
	return travel.Booking(travel.Payments{URL: r.ProviderURL}, day)
}

func (r role) service(pool *pgxpool.Pool) (*inorder.Service, error) {
	return inorder.New(pool, inorder.Config{
		Name: r.name(),
		// A static member that restarts gets its partitions back at once, without waiting for its old session to expire.
		Broker: kafka.Config{Brokers: r.Brokers, InstanceID: r.String()},
		Relay:  relay.Config{Topics: r.topics()},
		Sagas:  saga.Config{ReplyTopic: "replies"},
	})
}

func (r role) play(ctx context.Context) error {
	pool, err := stage.Connect(ctx, r.DatabaseURL, r.name())
	if err != nil {
		return err
	}
	app, err := r.service(pool)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	switch r.Service {
	case airline:
		travel.Airline(app)
	case hotels:
		travel.Hotels(app)
	default:
		server := &http.Server{Addr: r.WebhookAddr, Handler: travel.Agency(app, r.booking()), ReadHeaderTimeout: 10 * time.Second}
		group.Go(server.ListenAndServe)
		context.AfterFunc(ctx, func() { _ = server.Close() })
	}
	group.Go(func() error { return app.Run(ctx) })
	return group.Wait()
}
