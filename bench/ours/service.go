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

// Life is one service that writes, publishes and consumes. Its events move into blocks after a
// second, as they would after 30, so that a short run pays for that.
type Life struct {
	Fixture   rig.Fixture
	Handling  Handling
	IDs       EventIDs
	Retention time.Duration
}

// Pipeline returns it as one.
func (l Life) Pipeline() rig.Pipeline {
	p := rig.Pipeline{Fixture: l.Fixture, Ordered: true, Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics, handled func(int)) rig.Write {
		config := serviceConfig(r, topics)
		config.Relay.MoveAfter, config.Relay.Retention = time.Second, l.Retention
		config.Consumers = settings(consumer.Config{ShareCommits: l.Handling == SharedCommits})
		app := newService(db.Limited(rig.ServicePool), config)
		l.Handling.register(app.Consumer(consumerName), topics.Names[0], handled)
		r.Go(app.Run)
		return emit(app, l.IDs)
	}}
	if l.Retention > 0 {
		p.KeptSQL = RowsSQL
	}
	return p
}
