package saga_test

import (
	"crypto/rand"
	"encoding/json"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

func TestAReplyInAnAbortedKafkaTransactionDoesNotCount(t *testing.T) {
	t.Parallel()
	cluster, name, db := testharness.Kafka(t), "p"+rand.Text(), newDB(t)
	commands, replies, orders := name+".commands", name+".replies", newService(db.Pool, db.Schema)
	charge := saga.Call(saga.NewCommand[int, string](name, "charge"), func(job) int { return 1 }, (*job).note)
	d := saga.Define("job", step("a"), saga.Remote[job]{Name: "pay", Do: charge})
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema, ReplyTopic: replies}, d)
	e.HandleReplies(orders.Consumer)
	ok(t, cluster.CreateTopic(t.Context(), commands, 1, nil))
	ok(t, cluster.CreateTopic(t.Context(), replies, 1, nil))
	orders.run(t, cluster, replies)
	background(t, e.Run)
	start(t, db.Pool, e.Client, d, "1", job{})

	testharness.Eventually(t, "the command", func() bool { return len(cluster.Records(t, commands)) > 0 })
	var command map[string]any
	ok(t, json.Unmarshal(cluster.Records(t, commands)[0].Value, &command))
	participant := must(kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()...), kgo.TransactionalID(name)))
	defer participant.Close()
	for _, outcome := range []string{"done", "refused"} {
		reply := outbox.Event{Aggregate: outbox.Aggregate{Type: replies, ID: command["instance"].(string) + "/" + name}, Version: 1, Type: "Reply", CreatedAt: time.Now()}
		record := &kgo.Record{
			Topic: replies, Key: []byte(reply.Aggregate.ID), Headers: []kgo.RecordHeader{{Key: outbox.HeaderID, Value: []byte(outcome)}},
			Value: must(json.Marshal(map[string]any{"command_id": command["command_id"], "saga_id": "1", "instance": command["instance"], "outcome": outcome})),
		}
		for key, value := range reply.Metadata() {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}
		ok(t, participant.BeginTransaction())
		ok(t, participant.ProduceSync(t.Context(), record).FirstErr())
		ok(t, participant.EndTransaction(t.Context(), outcome == "refused"))
	}
	await(t, e.Client, "1", saga.Compensated)
	wantEffects(t, db.Pool, "1", "a", "-a")
}
