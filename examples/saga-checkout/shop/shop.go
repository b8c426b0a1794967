// Package shop is a small shop made of services: orders, which runs the [Checkout] saga, a warehouse, a fraud desk
// and the books. It uses only inorder's public packages, so copy what you need.
//
// The services share one database here. Each could have its own, with a relay for it, except that the fraud desk
// signals sagas directly and so belongs with orders.
package shop

import (
	"context"
	_ "embed"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/bridge/watermillkafka"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
)

// Tables is the SQL that creates the shop's own tables.
//
//go:embed tables.sql
var Tables string

// Shop is what the services need to run. Each Run method is one service, and blocks until its context ends. Any
// number of replicas may run each.
type Shop struct {
	Pool *pgxpool.Pool
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	Kafka  kafka.Config
	// Prefix starts the names of services and topics, so that shops can share a cluster.
	Prefix   string
	Payments Payments
	// Source is how relays find events. The default is to poll.
	Source relay.Source
}

// Topics returns the topic of each aggregate type: orders' events, the warehouse's commands and their replies.
func (s Shop) Topics() map[string]string {
	return map[string]string{OrderType: s.Prefix + OrderType, "warehouse.commands": s.Prefix + "warehouse.commands", s.Replies(): s.Replies()}
}

// Replies returns the reply topic, which follows from the name of the service that runs the checkouts.
func (s Shop) Replies() string { return s.Prefix + "orders.replies" }

// Config returns a service's settings. Each would run a relay of its own, but here the relays run apart, to be killed.
func (s Shop) Config(name string) inorder.Config {
	return inorder.Config{
		Name: s.Prefix + name, Broker: s.Kafka, Schema: s.Schema,
		Relay: relay.Config{Topics: s.Topics(), Source: s.Source}, NoRelay: true,
	}
}

func (s Shop) run(ctx context.Context, config inorder.Config, wire func(*inorder.Service)) error {
	app, err := inorder.New(s.Pool, config)
	if err != nil {
		return err
	}
	wire(app)
	return app.Run(ctx)
}

// RunOrders advances checkouts, and takes in the warehouse's replies.
func (s Shop) RunOrders(ctx context.Context) error {
	return s.run(ctx, s.Config("orders"), func(app *inorder.Service) { app.Sagas(Checkout(s.Payments)) })
}

// RunWarehouse runs the [Warehouse].
func (s Shop) RunWarehouse(ctx context.Context) error {
	return s.run(ctx, s.Config("warehouse"), Warehouse)
}

// RunFraudDesk runs the [FraudDesk].
func (s Shop) RunFraudDesk(ctx context.Context) error {
	return s.run(ctx, s.Config("fraud-desk"), FraudDesk)
}

// RunBooks runs the [Books], on watermill-kafka's own subscriber. Any Watermill subscriber will do.
func (s Shop) RunBooks(ctx context.Context) error {
	config, sarama := s.Config("books"), watermillkafka.DefaultSarama()
	sarama.Consumer.Group.InstanceId = s.Kafka.InstanceID
	config.Subscriber = func(group string) (message.Subscriber, error) {
		return watermillkafka.NewSubscriber(watermillkafka.Config{Brokers: s.Kafka.Brokers, Sarama: sarama}, group)
	}
	return s.run(ctx, config, Books)
}

// RunRelay publishes what the services emit.
func (s Shop) RunRelay(ctx context.Context, publisher message.Publisher) error {
	config := s.Config("relay")
	config.NoRelay, config.Publisher = false, publisher
	return s.run(ctx, config, func(*inorder.Service) {})
}
