package relay_test

import (
	"context"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

func TestMain(m *testing.M) {
	// Each case takes seconds. The command line is parsed later, and can ask for more.
	testharness.SetFlag("rapid.checks", 6)
	testharness.Main(m)
}

// Durations for settings that a test wants to run out soon, or not at all.
const (
	brief = 300 * time.Millisecond
	never = time.Hour
)

// tester is a *testing.T or a *rapid.T.
type tester interface {
	testharness.TB
	Context() context.Context
	Logf(format string, args ...any)
}

// fixture is a schema, a broker in memory, and relays between them.
type fixture struct {
	*inordertest.DB
	t      tester
	broker *broker
	source relay.Source
	// history watches every relay.
	history inordertest.History
	// What it has been told so far.
	recorded  map[string]bool
	published int
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return fixtureOn(t, inordertest.NewDB(t))
}

// newServerFixture is newFixture on a server of the test's own, to crash or to stream from.
func newServerFixture(t *testing.T) (*fixture, *localpg.Server) {
	t.Helper()
	t.Parallel()
	server := startServer(t)
	return fixtureOn(t, inordertest.NewDBAt(t, server.URL())), server
}

func startServer(t *testing.T) *localpg.Server {
	t.Helper()
	return testharness.Postgres(t, localpg.Options{Settings: map[string]string{
		"wal_level": "logical", "max_wal_senders": "40", "max_replication_slots": "40",
	}})
}

// withEachSource runs a test once for each source, on a server of its own.
func withEachSource(t *testing.T, test func(f *fixture, server *localpg.Server)) {
	t.Helper()
	t.Parallel()
	for _, source := range []relay.Source{relay.Poll, relay.WAL} {
		t.Run(string(source), func(t *testing.T) {
			f, server := newServerFixture(t)
			f.source = source
			test(f, server)
		})
	}
}

func fixtureOn(t tester, db *inordertest.DB) *fixture {
	return &fixture{DB: db, t: t, broker: &broker{t: t, topic: &topic{}}, recorded: map[string]bool{}}
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v", err)
	}
}

func (f *fixture) connect(address string) *pgxpool.Pool {
	f.t.Helper()
	config, err := pgxpool.ParseConfig(address)
	f.check(err)
	return f.connectConfig(config)
}

// via returns a pool that reaches the fixture's schema through a proxy.
func (f *fixture) via(proxy *testharness.Proxy) *pgxpool.Pool {
	f.t.Helper()
	address, err := url.Parse(f.URL)
	f.check(err)
	address.Host = proxy.Addr()
	return f.connect(address.String())
}

func (f *fixture) connectConfig(config *pgxpool.Config) *pgxpool.Pool {
	f.t.Helper()
	return testharness.Pool(f.t, config)
}

func (f *fixture) start(config relay.Config) (stop func()) {
	f.t.Helper()
	return f.startOn(f.Pool, config)
}

func (f *fixture) startOn(pool *pgxpool.Pool, config relay.Config) (stop func()) {
	f.t.Helper()
	_, stop = f.run(pool, f.broker, config)
	return stop
}

// run runs a relay until stop is called or the test ends.
func (f *fixture) run(pool *pgxpool.Pool, publisher message.Publisher, config relay.Config) (r *relay.Relay, stop func()) {
	f.t.Helper()
	return f.runUnwatched(pool, f.history.Watch(publisher), config)
}

func (f *fixture) newRelay(pool *pgxpool.Pool, publisher message.Publisher, config relay.Config) *relay.Relay {
	f.t.Helper()
	config.Schema, config.Source = f.Schema, f.source
	if config.Logger == nil {
		config.Logger = f.logger()
	}
	r, err := relay.New(pool, publisher, config)
	f.check(err)
	return r
}

// runUnwatched is run for a publisher whose optional interfaces matter.
func (f *fixture) runUnwatched(pool *pgxpool.Pool, publisher message.Publisher, config relay.Config) (r *relay.Relay, stop func()) {
	f.t.Helper()
	r = f.newRelay(pool, publisher, config)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); f.check(<-done) })
	f.t.Cleanup(stop)
	testharness.Eventually(f.t, "the relay starts", func() bool { return r.Health() == nil || len(done) > 0 })
	return r, stop
}

func (f *fixture) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(logTo{f.t}, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

type logTo struct{ t tester }

func (l logTo) Write(line []byte) (int, error) {
	l.t.Logf("%.300s", line)
	return len(line), nil
}

func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	_, err := f.Pool.Exec(f.t.Context(), sql, args...)
	f.check(err)
}

// holds runs a query that returns one boolean.
func (f *fixture) holds(sql string) (yes bool) {
	f.t.Helper()
	f.check(f.Pool.QueryRow(f.t.Context(), sql).Scan(&yes))
	return yes
}

func (f *fixture) awaitSQL(sql string) {
	f.t.Helper()
	testharness.Eventually(f.t, sql, func() bool { return f.holds(sql) })
}

func (f *fixture) begin() pgx.Tx {
	f.t.Helper()
	tx, err := f.Pool.Begin(f.t.Context())
	f.check(err)
	f.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

type execer interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
}

// appendIn appends to an order, at the given version or, for 0, the next.
func (f *fixture) appendIn(db execer, id string, version int64) {
	f.t.Helper()
	_, err := db.Exec(f.t.Context(), `SELECT append('order', $1, 'E', '', nullif($2::bigint, 0))`, id, version)
	f.check(err)
}

func (f *fixture) append(id string) {
	f.t.Helper()
	f.appendIn(f.Pool, id, 0)
}

// appendMany appends to the aggregates numbered from 0.
func (f *fixture) appendMany(aggregateType string, aggregates, eventsEach int) {
	f.t.Helper()
	f.exec(`SELECT count(append($1, (n % $2)::text, 'E', '')) FROM generate_series(1, $2::int * $3::int) n`, aggregateType, aggregates, eventsEach)
}

// load is appendMany for a large backlog of a type that has no events yet. It stores the same rows with less work.
func (f *fixture) load(aggregateType string, aggregates, eventsEach int) {
	f.t.Helper()
	f.exec(`INSERT INTO events (hash, shard, aggregate_type, aggregate_id, version, id, event_type, size, payload)
		SELECT hash, shard_of(hash), $1::text, id, (n - 1) / $2 + 1, concat($1::text, '-', n), 'E', 0, ''
		FROM generate_series(1, $2::int * $3::int) n, concat(n % $2) id, aggregate_hash($1::text, id) hash`, aggregateType, aggregates, eventsEach)
}

// drain waits until all is published and no hold is left, and checks the promises.
func (f *fixture) drain() inordertest.Report {
	f.t.Helper()
	return f.drainInto(f.broker.confirmed)
}

// drainInto is drain for a broker of which published returns the contents.
func (f *fixture) drainInto(published func() []outbox.Event) inordertest.Report {
	f.t.Helper()
	f.check(f.Drain(f.t.Context()))
	f.awaitSQL(`SELECT count(*) = 0 FROM holds`)
	rows, _ := f.Pool.Query(f.t.Context(), `SELECT aggregate_type, aggregate_id, version, id, event_type, payload FROM retained_events`)
	var e outbox.Event
	_, err := pgx.ForEachRow(rows, []any{&e.Aggregate.Type, &e.Aggregate.ID, &e.Version, &e.ID, &e.Type, &e.Payload}, func() error {
		if !f.recorded[e.ID] {
			f.recorded[e.ID] = true
			f.history.Committed(e)
		}
		return nil
	})
	f.check(err)
	unseen := published()[f.published:]
	f.history.Published(unseen...)
	f.published += len(unseen)
	report, err := f.history.Check()
	f.check(err)
	return report
}

func (f *fixture) admin() *admin.Admin {
	f.t.Helper()
	a, err := admin.New(f.Pool, admin.Config{Schema: f.Schema})
	f.check(err)
	return a
}

func (f *fixture) status() admin.Status {
	f.t.Helper()
	status, err := f.admin().Status(f.t.Context())
	f.check(err)
	return status
}

// awaitProblem waits until the status has a problem with the code, whose error has the text.
func (f *fixture) awaitProblem(code, text string) {
	f.t.Helper()
	testharness.Eventually(f.t, "the problem "+code, func() bool {
		return slices.ContainsFunc(f.status().Problems, func(p admin.Finding) bool { return p.Code == code && strings.Contains(p.Error, text) })
	})
}

func (f *fixture) awaitHealthy() {
	f.t.Helper()
	testharness.Eventually(f.t, "a healthy status", func() bool { return f.status().Healthy })
}

func (f *fixture) setPolicy(change admin.PolicyChange) {
	f.t.Helper()
	_, err := f.admin().SetPolicy(f.t.Context(), change, "")
	f.check(err)
}

// awaitRenewals waits until every live relay has read the policy again.
func (f *fixture) awaitRenewals() {
	f.t.Helper()
	for range 2 { // The first may have been under way.
		var before string
		f.check(f.Pool.QueryRow(f.t.Context(), `SELECT max(expires_at)::text FROM relays`).Scan(&before))
		f.awaitSQL(`SELECT min(expires_at) > '` + before + `' FROM relays`)
	}
}

func upTo(last int64) (versions []int64) {
	for version := range last {
		versions = append(versions, version+1)
	}
	return versions
}

// versions returns an order's versions in the topic, as they first appeared.
func (f *fixture) versions(id string) (versions []int64) {
	seen := map[string]bool{}
	for _, e := range f.broker.confirmed() {
		if e.Aggregate == (outbox.Aggregate{Type: "order", ID: id}) && !seen[e.ID] {
			seen[e.ID], versions = true, append(versions, e.Version)
		}
	}
	return versions
}

func (f *fixture) wantVersions(id string, want ...int64) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.versions(id)); diff != "" {
		f.t.Fatalf("versions of %s (-want +published):\n%s", id, diff)
	}
}

func (f *fixture) awaitVersions(id string, want ...int64) {
	f.t.Helper()
	testharness.Eventually(f.t, "the versions of "+id, func() bool { return len(f.versions(id)) >= len(want) })
	f.wantVersions(id, want...)
}
