package admin_test

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
)

func TestMain(m *testing.M) { testharness.Main(m) }

type fixture struct {
	*testing.T
	*admin.Admin
	db     *inordertest.DB
	broker *broker
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	return open(t)
}

// open returns a fixture with a schema of its own.
func open(t *testing.T) *fixture { return openOn(t, inordertest.NewDB(t)) }

func openOn(t *testing.T, db *inordertest.DB) *fixture {
	f := &fixture{T: t, db: db, broker: &broker{}}
	f.Admin = must(admin.New(f.db.Pool, admin.Config{Schema: f.db.Schema, Actor: "tester"}))
	return f
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](f *fixture, what string, want, got T) {
	f.Helper()
	if !reflect.DeepEqual(want, got) { // cmp takes seconds over megabytes of payloads.
		f.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(want, got))
	}
}

func (f *fixture) exec(sql string, args ...any) {
	f.Helper()
	if _, err := f.db.Pool.Exec(f.Context(), sql, args...); err != nil {
		f.Fatal(err)
	}
}

const appendSQL = `SELECT append('order', $1::text, 'Changed', $2::bytea, $3::bigint)`

func (f *fixture) append(id string, versions ...int64) {
	f.Helper()
	for _, version := range versions {
		f.exec(appendSQL, id, []byte("payload"), version)
	}
}

// load appends one event to each of n new aggregates.
func (f *fixture) load(n int) {
	f.exec(`INSERT INTO events (hash, shard, size, aggregate_type, aggregate_id, version, id, event_type, payload)
		SELECT hash, shard_of(hash), 0, 'order', i::text, 1, i::text, 'Changed', ''
		FROM generate_series(1, $1::integer) i, aggregate_hash('order', i::text) hash`, n)
}

func (f *fixture) begin(level pgx.TxIsoLevel) pgx.Tx {
	tx := must(f.db.Pool.BeginTx(f.Context(), pgx.TxOptions{IsoLevel: level}))
	f.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

func (f *fixture) relay(topics map[string]string) (stop func()) {
	r := must(relay.New(f.db.Pool, f.broker, relay.Config{
		Schema: f.db.Schema, Topics: topics, MaxAttempts: 1, IdlePoll: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.Run(ctx); err != nil {
			f.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	f.Cleanup(stop)
	return stop
}

func (f *fixture) status() admin.Status { return must(f.Status(f.Context())) }

func (f *fixture) awaitDrained() {
	f.Helper()
	testharness.Eventually(f, "an empty backlog", func() bool { s := f.status(); return s.Events+s.Held == 0 })
}

func (f *fixture) awaitHold(reason cursor.Reason) admin.Hold {
	f.Helper()
	var holds []admin.Hold
	testharness.Eventually(f, "a hold", func() bool {
		holds = must(f.Holds(f.Context(), admin.HoldFilter{Reason: reason}))
		return len(holds) > 0
	})
	return holds[0]
}

func codes(findings []admin.Finding) (codes []string) {
	for _, finding := range findings {
		codes = append(codes, finding.Code)
	}
	return codes
}

// broker records what it is sent, and refuses the payload "poison".
type broker struct {
	mu   sync.Mutex
	sent []publish.Record
}

func (b *broker) Publish(topic string, messages ...*message.Message) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	event := must(outbox.FromMessage(messages[0]))
	if string(event.Payload) == "poison" {
		return publish.ErrRefused
	}
	b.sent = append(b.sent, publish.Record{Topic: topic, Event: &event})
	return nil
}

func (*broker) Close() error { return nil }

// of returns the first appearances of an aggregate's events.
func (b *broker) of(id string) (records []publish.Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen := map[int64]bool{}
	return slices.DeleteFunc(slices.Clone(b.sent), func(r publish.Record) bool {
		if r.Event.Aggregate.ID != id || seen[r.Event.Version] {
			return true
		}
		seen[r.Event.Version] = true
		return false
	})
}

func (b *broker) story(id string) (story []string) {
	for _, r := range b.of(id) {
		story = append(story, fmt.Sprint(r.Event.Version, " ", r.Event.Type))
	}
	return story
}
