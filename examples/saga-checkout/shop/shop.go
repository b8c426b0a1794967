// Package shop is a small shop made of services: orders, which runs the [Checkout] saga, a warehouse, a fraud desk
// and the books. It uses only inorder's public packages, so copy what you need.
//
// The services share one database here. Each could have its own, with a relay for it, except that the fraud desk
// signals sagas directly and so belongs with orders.
package shop

import (
	"context"
	_ "embed"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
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
	// Prefix starts the names of topics and consumer groups, so that shops can share a cluster.
	Prefix   string
	Payments Payments
	// Source is how relays find events. The default is to poll.
	Source relay.Source
}

// Topics returns the topic of each aggregate type: orders' events, the warehouse's commands and their replies.
func (s Shop) Topics() map[string]string {
	topics := map[string]string{}
	for _, name := range []string{OrderType, "warehouse.commands", "saga.replies"} {
		topics[name] = s.Prefix + name
	}
	return topics
}

// RunRelay publishes what the services append.
func (s Shop) RunRelay(ctx context.Context, publisher message.Publisher) error {
	r, err := relay.New(s.Pool, publisher, relay.Config{Schema: s.Schema, Topics: s.Topics(), Source: s.Source})
	if err != nil {
		return err
	}
	return r.Run(ctx)
}

// RunOrders advances checkouts, and takes in the warehouse's replies.
func (s Shop) RunOrders(ctx context.Context) error {
	engine, err := saga.NewEngine(s.Pool, saga.Config{Schema: s.Schema}, Checkout(s.Payments))
	if err != nil {
		return err
	}
	replies, err := consumer.New(s.Pool, consumer.Config{Name: "orders", Schema: s.Schema})
	if err != nil {
		return err
	}
	engine.HandleReplies(replies)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return engine.Run(ctx) })
	group.Go(func() error { return s.consume(ctx, replies, "orders", engine.ReplyTopic()) })
	return group.Wait()
}

// consume feeds c from a topic, through an ordinary Watermill router.
func (s Shop) consume(ctx context.Context, c *consumer.Consumer, group, topic string) error {
	subscriber, err := kafka.NewSubscriber(s.Kafka, s.Prefix+group)
	if err != nil {
		return err
	}
	defer subscriber.Close()
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NewSlogLogger(slog.Default()))
	if err != nil {
		return err
	}
	c.AddTo(router, s.Prefix+topic, subscriber)
	return router.Run(ctx)
}
