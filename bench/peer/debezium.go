package peer

import (
	"context"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/inorder/inorder/bench/rig"
)

// debeziumTable has its slot from the start, so that a backlog waits in the WAL.
var debeziumTable = rig.Table{Name: "Debezium's table", Logical: true, Load: insertSQL, Append: insertSQL, Create: func(db *rig.DB) {
	db.Exec(plainSQL + `CREATE PUBLICATION dbz_publication FOR TABLE outbox WITH (publish = 'insert')`)
	db.Exec(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, db.Name)
}}

// Debezium's outbox event router, tuned for each job.
var (
	DebeziumForThroughput = debezium(map[string]string{
		"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "10",
		"producer.override.linger.ms": "20", "producer.override.batch.size": "524288", "producer.override.buffer.memory": "134217728",
	})
	DebeziumForLatency = debezium(map[string]string{
		"poll.interval.ms": "1", "producer.override.linger.ms": "0", "producer.override.batch.size": "131072",
	})
)

// SweptDebezium also deletes rows after the retention, which costs less than a DELETE in each transaction.
func SweptDebezium(retention time.Duration) rig.Relay {
	return swept(DebeziumForThroughput, "created_at", retention)
}

// debezium is timed from its first record to its last. Neither its start nor
// the flush of its offsets counts against it.
func debezium(tuning map[string]string) rig.Relay {
	return rig.Relay{Table: debeziumTable, Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics) rig.Running {
		config := connectorConfig(db, topics)
		maps.Copy(config, tuning)
		connect, path := connectWorker(r, topics.Brokers), "/connectors/"+db.Name
		rig.Check(connect.call(r.Ctx, http.MethodPut, path+"/config", config))
		stopWatching := r.Go(func(ctx context.Context) error {
			for rig.Sleep(ctx, 5*time.Second) {
				if err := connect.call(ctx, http.MethodGet, path+"/status", nil); err != nil {
					return err
				}
			}
			return nil
		})
		var once sync.Once
		stop := func() {
			once.Do(func() {
				stopWatching()
				rig.Check(connect.call(r.Ctx, http.MethodDelete, path, nil))
				db.Await("the slot's release", `SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1`, db.Name)
			})
		}
		r.Cleanup(stop)
		return rig.Running{Stop: stop, Ready: func() bool { return topics.Records() > 0 }}
	}}
}

func connectorConfig(db *rig.DB, topics *rig.Topics) map[string]string {
	conn := db.Pool.Config().ConnConfig
	return map[string]string{
		"connector.class":             "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname":           conn.Host,
		"database.port":               strconv.Itoa(int(conn.Port)),
		"database.user":               conn.User,
		"database.password":           conn.Password,
		"database.dbname":             db.Name,
		"database.sslmode":            "disable",
		"plugin.name":                 "pgoutput",
		"slot.name":                   db.Name,
		"topic.prefix":                db.Name,
		"publication.autocreate.mode": "disabled",
		"snapshot.mode":               "no_data",
		"table.include.list":          "public.outbox",
		"tombstones.on.delete":        "false",
		"extended.headers.enabled":    "false",
		"statistics.metrics.enabled":  "false",

		"transforms":                                "outbox",
		"transforms.outbox.type":                    "io.debezium.transforms.outbox.EventRouter",
		"transforms.outbox.route.by.field":          "aggregate_type",
		"transforms.outbox.route.topic.replacement": "${routedByValue}",
		"transforms.outbox.table.field.event.key":   "aggregate_id",
		"transforms.outbox.table.fields.additional.placement": "aggregate_type:header,aggregate_id:header," +
			"version:header:aggregate_version,event_type:header,created_at:header,previous_id:header",

		"producer.override.bootstrap.servers": strings.Join(topics.Brokers, ","),
		"producer.override.acks":              "all",
	}
}

// WarmedUp lets Connect's JVM compile Debezium's hot paths, once, before measure.
func WarmedUp(measure func(*rig.Run)) func(*rig.Run) {
	return func(r *rig.Run) {
		rig.Shared(r, "a warm Debezium", func() bool {
			rig.Must(r.Do(r.Ctx, r.Broker, "", rig.Drain(DebeziumForThroughput, rig.Usual(400_000), 0)))
			rig.Must(r.Do(r.Ctx, r.Broker, "", rig.Latency{Relay: DebeziumForLatency, PerSecond: 5000, WarmUp: 10 * time.Second}.Measure))
			return true
		})
		measure(r)
	}
}
