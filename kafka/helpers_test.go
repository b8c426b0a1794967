package kafka_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

func TestMain(m *testing.M) {
	// The suite's reconnect test never closes the channel that this reads.
	testharness.Main(m, goleak.IgnoreTopFunction("github.com/ThreeDotsLabs/watermill/pubsub/tests.TestReconnect.func2"))
}

var must = testharness.NoError

// configFor has the default settings, but notices changes sooner.
func configFor(brokers []string, options ...kgo.Opt) kafka.Config {
	sooner := []kgo.Opt{kgo.MetadataMaxAge(200 * time.Millisecond), kgo.HeartbeatInterval(200 * time.Millisecond)}
	return kafka.Config{Brokers: brokers, Options: append(sooner, options...), Logger: slog.New(slog.DiscardHandler)}
}

var (
	// patient never gives up on a broker before the test does.
	patient = kgo.RequestTimeoutOverhead(10 * testharness.Patience)
	// neverRefresh learns of changes only from failures.
	neverRefresh = kgo.MetadataMaxAge(time.Hour)
)

// logged collects a logger's output.
type logged struct {
	mu   sync.Mutex
	text strings.Builder
}

func logInto(config *kafka.Config) *logged {
	l := new(logged)
	config.Logger = slog.New(slog.NewTextHandler(l, nil))
	return l
}

func (l *logged) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logged) await(t testing.TB, text string) {
	t.Helper()
	testharness.Eventually(t, "the log to say "+text, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), text)
	})
}

// clientOf returns another client of a cluster.
func clientOf(t testing.TB, cluster *testharness.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(cluster.Brokers()...), kgo.MetadataMinAge(20*time.Millisecond))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func newPublisher(t testing.TB, config kafka.Config) *kafka.Publisher {
	t.Helper()
	p, err := kafka.NewPublisher(config)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	return p
}

func newSubscriber(t testing.TB, config kafka.Config, group string) *kafka.Subscriber {
	t.Helper()
	s, err := kafka.NewSubscriber(config, group)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func listen(t testing.TB, s message.Subscriber, topic string) <-chan *message.Message {
	t.Helper()
	messages, err := s.Subscribe(context.Background(), topic)
	must(t, err)
	return messages
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	return testharness.Receive(t, from)
}

// records returns the first events of n aggregates.
func records(topic string, n, payloadBytes int) []publish.Record {
	payload, run := make([]byte, payloadBytes), rand.Text()
	all := make([]publish.Record, n)
	for i := range all {
		all[i] = publish.Record{Topic: topic, Event: &outbox.Event{
			Aggregate: outbox.Aggregate{Type: "order", ID: fmt.Sprint("order-", i)},
			ID:        fmt.Sprintf("%s-%09d", run, i), Type: "Placed", Version: 1, Payload: payload, CreatedAt: time.Now(),
		}}
	}
	return all
}

// start sends records, and yields their fates once all are known.
func start(ctx context.Context, t testing.TB, p publish.Sender, records []publish.Record) <-chan []error {
	fates, reports := make([]error, len(records)), make([]atomic.Int32, len(records))
	done := make(chan []error, 1)
	var reported atomic.Int64
	p.Send(ctx, records, func(i int, err error) {
		if reports[i].Add(1) > 1 {
			t.Errorf("record %d was reported twice", i)
			return
		}
		if fates[i] = err; reported.Add(1) == int64(len(records)) {
			done <- fates
		}
	})
	return done
}

func send(t testing.TB, p publish.Sender, records []publish.Record) []error {
	t.Helper()
	return receive(t, start(t.Context(), t, p, records))
}

func confirm(t testing.TB, p publish.Sender, records []publish.Record) {
	t.Helper()
	for i, err := range send(t, p, records) {
		if err != nil {
			t.Fatalf("record %d: %v", i, err)
		}
	}
}

// faultyKafka is a kfake cluster whose brokers can hang, or cut all connections.
type faultyKafka struct {
	*testharness.Cluster
	brokers []*faultyBroker
}

func newFaultyKafka(t testing.TB, brokers int, options ...kfake.Opt) *faultyKafka {
	k := &faultyKafka{}
	k.Cluster = testharness.FakeKafka(t, append(options, kfake.NumBrokers(brokers), kfake.ListenFn(func(network, addr string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(context.Background(), network, addr)
		k.brokers = append(k.brokers, &faultyBroker{Listener: listener})
		return k.brokers[len(k.brokers)-1], err
	}))...)
	return k
}

// topicOn creates a topic of one partition, led by the given broker.
func (k *faultyKafka) topicOn(t testing.TB, broker int32) string {
	topic := k.Topic(t, 1, nil)
	must(t, k.Fake.MoveTopicPartition(topic, 0, broker))
	return topic
}

type faultyBroker struct {
	net.Listener
	hung, down atomic.Bool
	swallowed  atomic.Int64 // Bytes that arrived while it hung.
	limit      atomic.Int64 // If set, it cuts the connection on a larger request, as Kafka does.
	cuts       atomic.Int64
	conns      sync.Map

	// It hangs from the next produce request on. Hung any sooner, it could swallow
	// another connection's handshake, and the client would never write that request.
	hangsAtProduce atomic.Bool
}

func (b *faultyBroker) Accept() (net.Conn, error) {
	for {
		conn, err := b.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if b.conns.Store(conn, nil); !b.down.Load() {
			return &faultyConn{Conn: conn, broker: b}, nil
		}
		_ = conn.Close()
	}
}

func (b *faultyBroker) cut() {
	for conn := range b.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

func (b *faultyBroker) stop() { b.down.Store(true); b.cut() }

func (b *faultyBroker) restart() { b.hung.Store(false); b.down.Store(false); b.cut() }

type faultyConn struct {
	net.Conn
	broker *faultyBroker
	unread bytes.Buffer // Of the current request.
}

func (c *faultyConn) Read(p []byte) (int, error) {
	for c.unread.Len() == 0 {
		if _, err := io.CopyN(&c.unread, c.Conn, 4); err != nil {
			return 0, err
		}
		size := int64(binary.BigEndian.Uint32(c.unread.Bytes()))
		if _, err := io.CopyN(&c.unread, c.Conn, size); err != nil {
			return 0, err
		}
		if limit := c.broker.limit.Load(); limit > 0 && size > limit {
			c.broker.cuts.Add(1)
			_ = c.Close()
			return 0, io.EOF
		}
		if key := kmsg.Key(binary.BigEndian.Uint16(c.unread.Bytes()[4:])); key == kmsg.Produce && c.broker.hangsAtProduce.Swap(false) {
			c.broker.hung.Store(true)
		}
		if c.broker.hung.Load() {
			c.broker.swallowed.Add(size)
			c.unread.Reset()
		}
	}
	return c.unread.Read(p)
}
