package stacks_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/cloudevents/sdk-go/protocol/kafka_sarama/v2"
	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

func TestCloudEventsAreReadByTheSDKAndByOurConsumer(t *testing.T) {
	t.Parallel()
	for path, publisher := range map[string]func(*kafka.Publisher) message.Publisher{
		"Send":    func(p *kafka.Publisher) message.Publisher { return p },
		"Publish": func(p *kafka.Publisher) message.Publisher { return struct{ message.Publisher }{p} },
	} {
		t.Run(path, func(t *testing.T) {
			db, cluster := newShop(t), testharness.Kafka(t)
			topic := cluster.Topic(t, 1, nil)
			aggregate := outbox.Aggregate{Type: topic, ID: "é-7"}
			appendAll(t, db.Pool, outbox.Outbox{Schema: db.Schema},
				outbox.Event{Aggregate: aggregate, Type: "Placed", ID: "e1", Payload: []byte(`{"a": 1}`)},
				outbox.Event{Aggregate: aggregate, Type: "Noted", ID: "e2", Payload: []byte("hi"), Headers: map[string]string{
					"Content-Type": "text/plain", "CE_ID": "copied", "ce_tenant": "acme",
				}})
			config := kafka.Config{CloudEvents: kafka.CloudEvents{Source: "/shop", ContentType: "application/json"}}
			startRelay(t, db, publisher(kafkaPublisher(t, config)))

			c := must(consumer.New(db.Pool, consumer.Config{Name: "billing", Schema: db.Schema}))(t)
			c.Handle(topic, "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
				_, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1, $2)`, e.ID+" "+string(e.Payload), e.Version)
				return err
			})
			startConsumer(t, c, topic, must(kafka.NewSubscriber(kafka.Config{Brokers: cluster.Brokers()}, topic))(t))
			check(t, db.Drain(t.Context(), inordertest.Subscription{Consumer: "billing", AggregateType: topic}))
			equal(t, "consumed", column[string](t, db.Pool, `SELECT id FROM orders ORDER BY cents`), []string{`e1 {"a": 1}`, "e2 hi"})

			var got []string
			var times []time.Time
			for _, r := range cluster.Records(t, topic) {
				record := &sarama.ConsumerMessage{Value: r.Value}
				for _, h := range r.Headers {
					record.Headers = append(record.Headers, &sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
				}
				msg := kafka_sarama.NewMessageFromConsumerMessage(record)
				equal(t, "encoding", msg.ReadEncoding(), binding.EncodingBinary)
				e := must(binding.ToEvent(t.Context(), msg))(t)
				check(t, e.Validate())
				got = append(got, fmt.Sprintf("%s %s %s %s %s %s tenant=%v", e.ID(), e.Source(), e.Type(), e.Subject(), e.DataContentType(), e.Data(), e.Extensions()["tenant"]))
				times = append(times, e.Time())
			}
			equal(t, "CloudEvents", got, []string{`e1 /shop Placed é-7 application/json {"a": 1} tenant=<nil>`, "e2 /shop Noted é-7 text/plain hi tenant=acme"})
			equal(t, "times", times, column[time.Time](t, db.Pool, `SELECT created_at FROM events ORDER BY version`))
		})
	}
}

func TestKcatReadsOurRecordsAndAgreesWithOurPartitions(t *testing.T) {
	t.Parallel()
	db, cluster := inordertest.NewDB(t), testharness.Kafka(t)
	ours, theirs := cluster.Topic(t, 7, nil), cluster.Topic(t, 7, nil)
	kcat := func(stdin string, args ...string) string {
		return output(t, stdin, "kcat", append([]string{"-q", "-b", strings.Join(cluster.Brokers(), ",")}, args...)...)
	}
	read := func(topic, format string) []string {
		return slices.Sorted(strings.Lines(kcat("", "-C", "-e", "-t", topic, "-X", "check.crcs=true", "-f", format+`\n`)))
	}

	var events []outbox.Event
	var lines strings.Builder
	for i := range 200 {
		key := fmt.Sprint(strings.Repeat("é", i%5), i) // Every length of murmur2's tail, with high bytes.
		events = append(events, outbox.Event{
			Aggregate: outbox.Aggregate{Type: ours, ID: key}, Type: "Placed", ID: fmt.Sprint("e", i),
			Payload: fmt.Appendf(nil, "\xff%d", i), Headers: map[string]string{"trace": "t"},
		})
		lines.WriteString(key + ":x\n")
	}
	appendAll(t, db.Pool, outbox.Outbox{Schema: db.Schema}, events...)
	startRelay(t, db, kafkaPublisher(t, kafka.Config{}))
	check(t, db.Drain(t.Context()))

	policy := must(must(admin.New(db.Pool, admin.Config{Schema: db.Schema}))(t).Policy(t.Context()))(t)
	want := map[string]bool{}
	for i, at := range column[time.Time](t, db.Pool, `SELECT created_at FROM events ORDER BY substr(id, 2)::integer`) {
		e := events[i]
		want[fmt.Sprintf("%s %s _watermill_message_uuid=%s,aggregate_type=%s,aggregate_id=%[1]s,aggregate_version=1,event_type=Placed,created_at=%[5]s,inorder_outbox=%[6]s,trace=t\n",
			e.Aggregate.ID, e.Payload, e.ID, ours, at.UTC().Format("2006-01-02T15:04:05.000000Z"), policy.Outbox)] = true
	}
	equal(t, "records", read(ours, "%k %s %h"), slices.Sorted(maps.Keys(want)))

	kcat(lines.String(), "-P", "-t", theirs, "-K", ":", "-X", "partitioner=murmur2_random")
	equal(t, "partitions", read(ours, "%k %p"), read(theirs, "%k %p"))
}
