package ours

import (
	"time"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/kafka"
)

const consumerName = "effects"

// serviceConfig has a new name each time, and so new groups.
func serviceConfig(r *rig.Run, topics *rig.Topics) inorder.Config {
	return inorder.Config{Name: r.Name("bench"), Broker: kafka.Config{Brokers: topics.Brokers}, Logger: rig.Logger}
}

func settings(c consumer.Config) map[string]inorder.ConsumerConfig {
	return map[string]inorder.ConsumerConfig{consumerName: {Config: c}}
}

func newService(db *rig.DB, config inorder.Config) *inorder.Service {
	return rig.Must(inorder.New(db.Pool, config))
}

// Service is one service that writes, publishes and consumes.
func Service(fixture rig.Fixture, h Handling, retention time.Duration) rig.Pipeline {
	return rig.Pipeline{Fixture: fixture, Ordered: true, KeptSQL: RowsSQL, Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics, handled func(int)) rig.Write {
		config := serviceConfig(r, topics)
		config.Relay.Retention, config.Consumers = retention, settings(consumer.Config{ShareCommits: h == SharedCommits})
		app := newService(db, config)
		h.register(app.Consumer(consumerName), topics.Names[0], handled)
		r.Go(app.Run)
		return emit(app, Generated)
	}}
}
