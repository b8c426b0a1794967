package peer

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	wmsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/outbox"
)

// quiet is for a peer that logs an error for each query that its own stop cancels.
// The audit finds any real failure.
var quiet = watermill.NopLogger{}

const forwarderTopic = "outbox"

// envelopeSQL writes the rows that forwarder.Publisher would.
const envelopeSQL = `
	INSERT INTO watermill_outbox (uuid, metadata, transaction_id, payload)
	SELECT id, '{}', pg_current_xact_id(), convert_to(json_build_object(
		'destination_topic', aggregate_type, 'uuid', id, 'payload', replace(encode(payload, 'base64'), E'\n', ''),
		'metadata', json_strip_nulls(json_build_object(
			'aggregate_type', aggregate_type, 'aggregate_id', aggregate_id, 'aggregate_version', version::text,
			'event_type', '` + rig.EventType + `', 'created_at', now(), 'previous_id', nullif(previous_id, ''))))::text, 'UTF8')
	FROM ` + rig.Batch

func sqlSubscriber(db *rig.DB) *wmsql.Subscriber {
	return rig.Must(wmsql.NewSubscriber(wmsql.BeginnerFromPgx(db.Pool), wmsql.SubscriberConfig{
		SchemaAdapter:  wmsql.DefaultPostgreSQLSchema{SubscribeBatchSize: 1000, GeneratePayloadType: func(string) string { return "BYTEA" }},
		OffsetsAdapter: wmsql.DefaultPostgreSQLOffsetsAdapter{},
		PollInterval:   pollEvery,
		AckDeadline:    new(time.Duration),
	}, quiet))
}

// Forwarder is Watermill's Forwarder, from watermill-sql to watermill-kafka.
var Forwarder = rig.Relay{
	Table: rig.Table{
		Name: "the Forwarder's table", Load: envelopeSQL, Append: envelopeSQL,
		Create: func(db *rig.DB) { rig.Check(sqlSubscriber(db).SubscribeInitialize(forwarderTopic)) },
	},
	Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics) rig.Running {
		publisher := rig.Must(wmkafka.NewPublisher(wmkafka.PublisherConfig{
			Brokers: topics.Brokers, OverwriteSaramaConfig: producerConfig(),
			Marshaler: wmkafka.NewWithPartitioningMarshaler(func(_ string, msg *message.Message) (string, error) {
				return msg.Metadata[outbox.HeaderAggregateID], nil
			}),
		}, quiet))
		r.Cleanup(func() { rig.Check(publisher.Close()) })
		f := rig.Must(forwarder.NewForwarder(sqlSubscriber(db.Without("seqscan")), publisher, quiet, forwarder.Config{ForwarderTopic: forwarderTopic}))
		return rig.Running{Stop: r.Go(f.Run), Stored: func(int) bool {
			return rig.Value[bool](db, `SELECT EXISTS (SELECT FROM watermill_offsets_outbox WHERE offset_acked =
				(SELECT "offset" FROM watermill_outbox ORDER BY transaction_id DESC, "offset" DESC LIMIT 1))`)
		}}
	},
}

// Inbox is the usual idempotent consumer: a table of the ids that it has seen.
var Inbox = rig.Consumer{
	Fixture: rig.Fixture{Name: "an inbox table", Build: func(db *rig.DB) { db.Exec(`CREATE TABLE inbox (id uuid PRIMARY KEY)`) }},
	Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics, handled func(int)) {
		config := sarama.NewConfig()
		config.Consumer.Offsets.Initial = sarama.OffsetOldest
		subscriber := rig.Must(wmkafka.NewSubscriber(wmkafka.SubscriberConfig{
			Brokers: topics.Brokers, ConsumerGroup: r.Name("inbox"), OverwriteSaramaConfig: config, Unmarshaler: wmkafka.DefaultMarshaler{},
		}, quiet))
		router := rig.Must(message.NewRouter(message.RouterConfig{}, quiet))
		router.AddConsumerHandler("inbox", topics.Names[0], subscriber, func(msg *message.Message) error {
			handled(1)
			return pgx.BeginFunc(msg.Context(), db.Pool, func(tx pgx.Tx) error { return applyOnce(msg.Context(), tx, msg) })
		})
		r.Go(router.Run)
	},
}

func applyOnce(ctx context.Context, tx pgx.Tx, msg *message.Message) error {
	version, err := strconv.ParseInt(msg.Metadata[outbox.HeaderVersion], 10, 64)
	if err != nil {
		return err
	}
	inserted, err := tx.Exec(ctx, `INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING`, cmp.Or(msg.UUID, msg.Metadata["id"])) // The second is Debezium's.
	if err != nil || inserted.RowsAffected() == 0 {
		return err
	}
	_, err = tx.Exec(ctx, rig.EffectSQL, msg.Metadata[outbox.HeaderAggregateID], version)
	return err
}
