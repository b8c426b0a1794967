package consumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/kafka"
)

// member returns a subscriber on default settings.
func (t topic) member(group string) *kafka.Subscriber {
	sub, err := kafka.NewSubscriber(kafka.Config{Brokers: t.cluster.Brokers(), Logger: quiet}, t.name+group)
	t.must(err)
	t.t.Cleanup(func() { t.must(sub.Close()) })
	return sub
}

func (t topic) consume(c *consumer.Consumer) (stop func()) { return t.route(c, t.name, t.member("")) }

func (t topic) admin() *kadm.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.cluster.Brokers()...))
	t.must(err)
	t.t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

// firstPartitionAt returns an offset in partition 0.
func (t topic) firstPartitionAt(offset int64) (offsets kadm.Offsets) {
	offsets.AddOffset(t.name, 0, offset, -1)
	return offsets
}

// awaitRead waits until the stored positions are past so many records.
func (t topic) awaitRead(records int) {
	t.t.Helper()
	t.awaitCount(`consumer_positions, generate_series(1, next_offset)`, records)
}

// backUp returns a function that puts the effects and the consumer's tables back as they are now, as a restore of their rows would.
func (f *fixture) backUp() (restore func()) {
	tables := []string{"effects", "consumer_cursors", "consumer_positions"}
	var script string
	for _, table := range tables {
		f.exec(`CREATE TABLE old_` + table + ` AS TABLE ` + table)
		script += `DELETE FROM ` + table + `; INSERT INTO ` + table + ` TABLE old_` + table + `;`
	}
	return func() { f.exec(`LOCK ` + strings.Join(tables, ", ") + `; ` + script) }
}

func TestRestoredDatabaseReadsAgainFromWhereItIs(t *testing.T) {
	for name, stops := range map[string]bool{"stopped": true, "running": false} {
		t.Run(name, func(t *testing.T) {
			k := setUp(t).topic(3)
			const orders = 20
			stop := k.consume(k.consumer(record))
			k.publish("o", orders, 1)
			k.awaitRead(orders)
			restore := k.backUp()
			k.publish("o", orders, 2)
			k.awaitRead(2 * orders)

			if stops {
				stop()
			}
			if restore(); stops {
				k.consume(k.consumer(record))
			}
			k.await("o", orders, 2)
		})
	}
}

func TestAResetIsNotLoggedAsAnOutage(t *testing.T) {
	k := setUp(t).topic(1)
	var log strings.Builder
	c, err := consumer.New(k.Pool, consumer.Config{Name: "billing", Schema: k.Schema, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	k.must(err)
	c.Handle("order", "", record)
	stop := k.consume(c)
	k.publish("o", 5, 1)
	k.awaitRead(5)
	k.exec(`DELETE FROM effects; DELETE FROM consumer_cursors; DELETE FROM consumer_positions; UPDATE consumers SET generation = generation + 1`)
	k.publish("o", 5, 2)
	k.await("o", 5, 2)
	stop()
	if got := log.String(); !strings.Contains(got, "reading again") || strings.Contains(got, "cannot use the database") {
		t.Errorf("the log is:\n%s", got)
	}
}

func TestReplicaThatOutlivesAFailoverReadsWhatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	primary := testharness.Postgres(t, localpg.Options{})
	standby, err := primary.StartStandby(ctx)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = standby.Close() })
	k := fixtureOn(t, inordertest.NewDBAt(t, primary.URL())).topic(3)
	var address atomic.Value
	address.Store(primary.Addr())
	pool := k.pool(k.URL, func(c *pgxpool.Config) {
		c.ConnConfig.DialFunc = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address.Load().(string))
		}
	})
	const orders = 20
	// Events that follow the failover must not pass for the first of their aggregates either.
	k.consume(k.consumerOn(pool, consumer.Config{Start: consumer.FromFirstSeen}, record))
	k.publish("early", orders, 1)
	k.awaitRead(orders)
	k.must(standby.CatchUp(ctx))
	k.must(standby.Lag(ctx))
	k.publish("o", orders, 1)
	k.publish("last", orders, 1)
	k.awaitRead(3 * orders)

	k.must(standby.Promote(ctx))
	address.Store(standby.Addr())
	k.must(primary.Stop(ctx))
	k.publish("o", orders, 2)
	old := k.DB
	k.DB = &inordertest.DB{Pool: pool, Schema: old.Schema}
	pool.Reset()
	k.await("o", orders, 2)
	k.await("last", orders, 1)
	k.await("early", orders, 1)
	k.must(primary.Start(ctx)) // For the clean-up.
}

func TestRecordsThatExpireUnreadLeaveALastingLoss(t *testing.T) {
	k := setUp(t).topic(1)
	stop := k.consume(k.consumer(record))
	k.publish("read", 5, 1)
	k.awaitRead(5)
	stop()
	k.publish("expired", 10, 1)
	k.publish("kept", 5, 1)
	_, err := k.admin().DeleteRecords(ctx, k.firstPartitionAt(15))
	k.must(err)

	c := k.consumer(record)
	k.consume(c)
	k.await("kept", 5, 1)
	k.awaitCount(`consumer_losses WHERE (cause, from_offset, to_offset) = ('expired', 5, 15)`, 1)
	testharness.Eventually(t, "Health to tell of it", func() bool {
		err := c.Health()
		return err != nil && strings.Contains(err.Error(), "gone before")
	})
}

func TestMovedGroupOffsetsSkipNothing(t *testing.T) {
	k := setUp(t).topic(1)
	stop := k.consume(k.consumer(record))
	k.publish("o", 5, 1)
	k.awaitRead(5)
	stop()
	k.publish("o", 5, 2)
	k.must(k.admin().CommitAllOffsets(ctx, k.name, k.firstPartitionAt(10)))
	k.consume(k.consumer(record))
	k.await("o", 5, 2)
}

func TestNewNameInAnOldGroupStartsFromTheOldestRecord(t *testing.T) {
	k := setUp(t).topic(1)
	k.publish("o", 5, 1)
	k.must(k.admin().CommitAllOffsets(ctx, k.name, k.firstPartitionAt(5)))
	k.consume(k.consumer(record))
	k.await("o", 5, 1)
}

func TestConsumerOfTheLastReleaseAdoptsItsGroupsOffsetsOnce(t *testing.T) {
	k := setUp(t).topic(1)
	k.exec(`INSERT INTO consumers (name, adopts) VALUES ('billing', true)`) // As the migration leaves it.
	restore := k.backUp()
	k.publish("before", 5, 1)
	k.publish("after", 5, 1)
	k.must(k.admin().CommitAllOffsets(ctx, k.name, k.firstPartitionAt(5)))
	stop := k.consume(k.consumer(record))
	k.awaitRead(10)
	stop()
	equal(t, "effects", 5, k.count("effects"))

	restore()
	k.consume(k.consumer(record))
	k.await("after", 5, 1)
}

func TestNamesAndGroupsGoTogether(t *testing.T) {
	k := setUp(t).topic(1)
	k.name = "order" // The topic that refusal subscribes to.
	shared := k.member("billing")
	stop := k.route(k.consumer(record), k.name, shared)
	shipping := func() *consumer.Consumer { return k.consumerOn(k.Pool, consumer.Config{Name: "shipping"}, record) }
	for says, err := range map[string]error{
		"a group of its own":          k.refusal(shipping(), k.member("billing")),
		"before you change the group": k.refusal(k.consumer(record), k.member("other")),
	} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, not %q", err, says)
		}
	}
	equal(t, "consumers that were registered", 1, k.count("consumers"))
	stop()
	k.route(shipping(), k.name, k.member("billing"))
}

func TestConsumerFromNowAppliesNothingOld(t *testing.T) {
	k := setUp(t).topic(1)
	k.produce(recordOf(event("a", 1)), recordOf(event("b", 7)))
	k.consume(k.consumerOn(k.Pool, consumer.Config{Start: consumer.FromNow}, record))
	var now time.Time
	k.must(k.Pool.QueryRow(ctx, `SELECT now()`).Scan(&now))
	for id, version := range map[string]int64{"a": 2, "b": 8, "c": 12} {
		e := event(id, version)
		e.CreatedAt = now
		k.produce(recordOf(e))
		k.awaitEffects(id, e.ID)
		k.produce(recordOf(event(id, 1))) // As if republished.
	}
	k.awaitRead(8)
	equal(t, "effects", 3, k.count("effects"))
	k.wantParked()
}

func TestHealthSaysWhenAPartitionGoesUnread(t *testing.T) {
	k := setUp(t).topic(1)
	c := k.consumer(record)
	stop := k.consume(c)
	k.publish("o", 1, 1)
	k.awaitRead(1)
	k.must(c.Health())
	// Another service in the same group has taken this one.
	k.exec(`INSERT INTO consumer_positions (consumer, topic, partition, saved_at) VALUES ('billing', $1, 1, now() - interval '1 hour')`, k.name)
	testharness.Eventually(t, "Health to tell of it", func() bool {
		err := c.Health()
		return err != nil && strings.Contains(err.Error(), "1h0m")
	})
	stop()
	if err := c.Health(); err == nil || !strings.Contains(err.Error(), "not running") {
		t.Errorf("after the stop, Health returned %v", err)
	}
	equal(t, "replicas", 0, k.count("consumer_replicas"))
}

func TestNewNameOnATopicWhoseFirstRecordsHaveExpiredHasALoss(t *testing.T) {
	for start, losses := range map[consumer.Start]int{consumer.FromVersionOne: 1, consumer.FromFirstSeen: 0, consumer.FromNow: 0} {
		t.Run(fmt.Sprint("start ", start), func(t *testing.T) {
			k := setUp(t).topic(1)
			k.publish("expired", 10, 1)
			k.publish("kept", 5, 1)
			_, err := k.admin().DeleteRecords(ctx, k.firstPartitionAt(10))
			k.must(err)
			k.consume(k.consumerOn(k.Pool, consumer.Config{Start: start}, record))
			k.awaitRead(15)
			equal(t, "losses", losses, k.count(`consumer_losses WHERE (cause, from_offset, to_offset) = ('expired', 0, 10)`))
		})
	}
}
