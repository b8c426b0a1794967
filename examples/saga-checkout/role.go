package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
)

const relays = 3

// A role tells a child process which service to run, and where.
type role struct {
	Service string
	Replica int

	Run          string // the stage's name
	DatabaseURL  string
	Brokers      []string
	ProviderAddr string
	Source       relay.Source
	// DieFrom makes a relay kill itself once Kafka has an event of this order, or of a later one.
	DieFrom string
}

func (r role) String() string { return fmt.Sprintf("%s-%d", r.Service, r.Replica) }

// processes returns the processes to run. Under chaos, engines and participants have replicas too.
func processes(common role, opts options) (all []stage.Process) {
	add := func(service string, replicas int) {
		for replica := range replicas {
			r := common
			r.Service, r.Replica = service, replica+1
			if !opts.chaos && r.String() == "relay-2" {
				r.DieFrom = orderID(opts.orders / 2)
			}
			// The payment provider is somebody else's.
			all = append(all, stage.Process{Name: r.String(), Service: service, Role: r, Spared: service == "provider", Doomed: r.DieFrom != ""})
		}
	}
	replicas := 1
	if opts.chaos {
		replicas = 2
	}
	add("relay", relays)
	add("orders", replicas)
	add("warehouse", replicas)
	add("fraud-desk", 1)
	add("books", 1)
	add("provider", 1)
	return all
}

func (r role) shop(pool *pgxpool.Pool) shop.Shop {
	// A static member that restarts gets its partitions back at once, without waiting for its old session to expire.
	return shop.Shop{
		Pool:     pool,
		Schema:   r.Run,
		Prefix:   r.Run + "-",
		Kafka:    kafka.Config{Brokers: r.Brokers, InstanceID: r.String()},
		Source:   r.Source,
		Payments: shop.Payments{URL: "http://" + r.ProviderAddr},
	}
}

func (r role) play(ctx context.Context) error {
	config, err := stage.PoolConfig(r.DatabaseURL, r.Run, 4)
	if err != nil {
		return err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	switch s := r.shop(pool); r.Service {
	case "relay":
		publisher, err := kafka.NewPublisher(s.Kafka)
		if err != nil {
			return err
		}
		return s.RunRelay(ctx, tripwire{publisher, r.survives})
	case "orders":
		return s.RunOrders(ctx)
	case "warehouse":
		return s.RunWarehouse(ctx)
	case "fraud-desk":
		return s.RunFraudDesk(ctx)
	case "books":
		return s.RunBooks(ctx)
	case "provider":
		return provider{pool}.serve(ctx, r.ProviderAddr)
	default:
		return fmt.Errorf("no service is called %q", r.Service)
	}
}

func (r role) survives(event *outbox.Event) bool {
	if r.DieFrom == "" || event.Aggregate.Type != shop.OrderType || event.Aggregate.ID < r.DieFrom {
		return true
	}
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Kill()
	}
	return false
}

var errCrashed = errors.New("crashed")

// A tripwire finds a relay's worst moment to die: Kafka has the event, and the relay has not heard so.
type tripwire struct {
	*kafka.Publisher
	// survives is called at that moment. If it returns false, the relay never hears.
	survives func(*outbox.Event) bool
}

func (t tripwire) Send(ctx context.Context, records []publish.Record, report func(int, error)) {
	t.Publisher.Send(ctx, records, func(i int, err error) {
		if err == nil && !t.survives(records[i].Event) {
			err = errCrashed
		}
		report(i, err)
	})
}
