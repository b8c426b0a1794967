package outbox_test

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) { testharness.Main(m) }

type fixture struct {
	*inordertest.DB
	t   *testing.T
	box outbox.Outbox
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	db := inordertest.NewDB(t)
	return fixture{db, t, outbox.Outbox{Schema: db.Schema}}
}

func order(id string) outbox.Event {
	return outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: id}, Type: "OrderPlaced", Payload: []byte("{}")}
}

func with(e outbox.Event, change func(*outbox.Event)) outbox.Event {
	change(&e)
	return e
}

func atVersion(e outbox.Event, version int64) outbox.Event {
	return with(e, func(e *outbox.Event) { e.Version = version })
}

// commit appends an event in a transaction of its own.
func (f fixture) commit(e outbox.Event) (version int64, err error) {
	err = pgx.BeginFunc(f.t.Context(), f.Pool, func(tx pgx.Tx) error {
		version, err = f.box.Append(f.t.Context(), tx, e)
		return err
	})
	return version, err
}

func (f fixture) wantVersion(e outbox.Event, want int64) {
	f.t.Helper()
	if got, err := f.commit(e); err != nil || got != want {
		f.t.Fatalf("append to %v = version %d, %v; want version %d", e.Aggregate, got, err, want)
	}
}

func (f fixture) wantError(e outbox.Event, want error) {
	f.t.Helper()
	if _, err := f.commit(e); !errors.Is(err, want) {
		f.t.Fatalf("append to %v: %v; want %v", e.Aggregate, err, want)
	}
}

func (f fixture) exec(sql string) {
	f.t.Helper()
	if _, err := f.Pool.Exec(f.t.Context(), sql); err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) begin(level pgx.TxIsoLevel) pgx.Tx {
	f.t.Helper()
	tx, err := f.Pool.BeginTx(f.t.Context(), pgx.TxOptions{IsoLevel: level})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

type rowQuerier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func value[T any](t *testing.T, db rowQuerier, sql string) (v T) {
	t.Helper()
	if err := db.QueryRow(t.Context(), sql).Scan(&v); err != nil {
		t.Fatal(err)
	}
	return v
}

func TestEachAggregateIsNumberedFromOne(t *testing.T) {
	f := newFixture(t)
	f.wantVersion(order("1"), 1)
	f.wantVersion(order("1"), 2)
	f.wantVersion(order("2"), 1)
	f.wantVersion(with(order("1"), func(e *outbox.Event) { e.Aggregate.Type = "invoice" }), 1)
	if got := value[int64](t, f.Pool, `SELECT append('order', '1', 'FromSQL', 'x')`); got != 3 {
		t.Errorf("append from SQL = version %d, want 3", got)
	}
}

func TestAppendAllNumbersInTheOrderGiven(t *testing.T) {
	f := newFixture(t)
	got, err := f.box.AppendAll(t.Context(), f.begin(""), order("b"), order("a"), order("b"), atVersion(order("c"), 7), order("b"))
	if diff := cmp.Diff([]int64{1, 1, 2, 7, 3}, got); err != nil || diff != "" {
		t.Errorf("AppendAll: %v; versions (-want +got):\n%s", err, diff)
	}
	if _, err := f.box.AppendAll(t.Context(), f.begin(""), order("d"), atVersion(order("d"), 1)); !errors.Is(err, outbox.ErrVersionConflict) {
		t.Errorf("AppendAll with a version twice: %v", err)
	}
}

func TestAGivenVersionMustBeUnused(t *testing.T) {
	f := newFixture(t)
	f.wantVersion(atVersion(order("1"), 2), 2)
	f.wantVersion(atVersion(order("1"), 1), 1)
	f.wantError(atVersion(order("1"), 2), outbox.ErrVersionConflict)

	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ('order', '1', 3); DELETE FROM events`)
	f.wantError(atVersion(order("1"), 2), outbox.ErrVersionConflict)
	f.wantVersion(order("1"), 3)
}

func TestAnEventIDMakesARetryANoOp(t *testing.T) {
	f := newFixture(t)
	once := with(order("1"), func(e *outbox.Event) { e.ID = "request-7" })
	f.wantVersion(once, 1)
	f.wantVersion(order("1"), 2)
	f.wantVersion(once, 1)
	f.wantVersion(atVersion(once, 1), 1)

	f.wantError(atVersion(once, 3), outbox.ErrIDConflict)
	f.wantError(with(once, func(e *outbox.Event) { e.Aggregate.ID = "2" }), outbox.ErrIDConflict)
	f.wantError(with(once, func(e *outbox.Event) { e.Payload = []byte("other") }), outbox.ErrIDConflict)
	if got := value[int](t, f.Pool, `SELECT count(*) FROM events`); got != 2 {
		t.Errorf("%d events stored, want 2", got)
	}
}

func TestInvalidEventsAreRefusedNamingTheField(t *testing.T) {
	f := newFixture(t)
	header := func(name, value string) func(*outbox.Event) {
		return func(e *outbox.Event) { e.Headers = map[string]string{name: value} }
	}
	for field, changes := range map[string][]func(*outbox.Event){
		"aggregate_type": {
			func(e *outbox.Event) { e.Aggregate.Type = "" },
			func(e *outbox.Event) { e.Aggregate.Type = strings.Repeat("a", 250) },
			func(e *outbox.Event) { e.Aggregate.Type = "order line" },
			func(e *outbox.Event) { e.Aggregate.Type = "order\n" },
			func(e *outbox.Event) { e.Aggregate.Type = "commandé" },
			func(e *outbox.Event) { e.Aggregate.Type = ".." },
			func(e *outbox.Event) { e.Aggregate.Type = "__consumer_offsets" },
		},
		"aggregate_id": {
			func(e *outbox.Event) { e.Aggregate.ID = "" },
			func(e *outbox.Event) { e.Aggregate.ID = strings.Repeat("é", 513) },
			func(e *outbox.Event) { e.Aggregate.ID = "a\x00b" },
		},
		"event_type": {
			func(e *outbox.Event) { e.Type = "" },
			func(e *outbox.Event) { e.Type = strings.Repeat("a", 256) },
			func(e *outbox.Event) { e.Type = outbox.Skipped },
			func(e *outbox.Event) { e.Type = "\xff" },
		},
		"event_id": {func(e *outbox.Event) { e.ID = strings.Repeat("a", 256) }},
		"version":  {func(e *outbox.Event) { e.Version = -1 }, func(e *outbox.Event) { e.Version = 1 << 62 }},
		"payload":  {func(e *outbox.Event) { e.Payload = make([]byte, 1_000_001) }},
		"headers": {
			header("", "x"), header("k", "\xff"), header("k", strings.Repeat("a", 1_000_000)), header("Created_At", "x"),
			header(outbox.HeaderID, "x"), header(outbox.HeaderAggregateType, "x"), header(outbox.HeaderAggregateID, "x"),
			header(outbox.HeaderVersion, "x"), header(outbox.HeaderEventType, "x"), header(outbox.HeaderPreviousID, "x"),
		},
	} {
		for i, change := range changes {
			if _, err := f.commit(with(order("1"), change)); !errors.Is(err, outbox.ErrInvalid) || !strings.Contains(err.Error(), field) {
				t.Errorf("bad %s number %d: %v", field, i, err)
			}
		}
	}
	for call, field := range map[string]string{
		`append(NULL, '1', 'E', '')`:                           "aggregate_type",
		`append('order', '1', 'E', '', 0)`:                     "version",
		`append('order', '1', 'E', '', headers => '[]')`:       "headers",
		`append('order', '1', 'E', '', headers => '{"n": 1}')`: "headers",
	} {
		if _, err := f.Pool.Exec(t.Context(), "SELECT "+call); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: %v", call, err)
		}
	}
}

func TestTheSizeLimitCanBeMoved(t *testing.T) {
	f := newFixture(t)
	f.box.MaxEventBytes = 2_000_000
	f.wantVersion(with(order("1"), func(e *outbox.Event) { e.Payload = make([]byte, 2_000_000) }), 1)
	f.box.MaxEventBytes = 1
	f.wantError(order("1"), outbox.ErrInvalid)
}

func TestAppendMakesItsCommitSynchronous(t *testing.T) {
	f := newFixture(t)
	for before, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		tx := f.begin("")
		value[string](t, tx, `SELECT set_config('synchronous_commit', '`+before+`', true)`)
		if _, err := f.box.Append(t.Context(), tx, order(before)); err != nil {
			t.Fatal(err)
		}
		got := value[string](t, tx, `SELECT current_setting('synchronous_commit') || ' ' || current_setting('enable_seqscan')`)
		if got != want+" on" {
			t.Errorf("synchronous_commit and enable_seqscan are %q after an append, want %s and on", got, want)
		}
	}
}

func TestAppendUsesItsIndexesAfterPlanningOnEmptyTables(t *testing.T) {
	f := newFixture(t)
	f.exec(`VACUUM ANALYZE events, cursors`)
	tx := f.begin("")
	value[int](t, tx, `SELECT count(append('order', n::text, 'E', '', nullif(n % 2, 0), event_id => 'e' || n % 5000))
		FROM generate_series(1, 2000) n, generate_series(1, 2)`)
	const read = `SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'events'::regclass)`
	if got := value[int](t, tx, read); got > 5*4000 {
		t.Errorf("4,000 appends read %d rows", got)
	}
}

func TestAMissingSchemaSaysWhatToRun(t *testing.T) {
	f := newFixture(t)
	f.box.Schema = "absent"
	_, err := f.commit(order("1"))
	if !errors.Is(err, migrations.ErrNotMigrated) || !strings.Contains(err.Error(), `inorder migrate up --schema "absent"`) {
		t.Errorf("append: %v", err)
	}
}

func TestAKindCarriesItsValue(t *testing.T) {
	f := newFixture(t)
	type placed struct{ Cents int64 }
	kind := outbox.Kind[placed]{AggregateType: "order", EventType: "OrderPlaced", Outbox: f.box}
	tx := f.begin("")
	if _, err := kind.Append(t.Context(), tx, "1", placed{9007199254740993}); err != nil {
		t.Fatal(err)
	}
	got, err := kind.Decode(outbox.Event{Payload: value[[]byte](t, tx, `SELECT payload FROM events WHERE event_type = 'OrderPlaced'`)})
	if err != nil || got.Cents != 9007199254740993 {
		t.Errorf("decoded %v, %v", got, err)
	}
	if _, err := (outbox.Kind[func()]{}).Event("1", func() {}); !errors.Is(err, outbox.ErrInvalid) {
		t.Errorf("a value with no JSON form: %v", err)
	}
}

func TestAppendingLinksNoKafkaClient(t *testing.T) {
	t.Parallel()
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../migrations", "../relay").Output()
	if err != nil || !strings.Contains(string(deps), "jackc/pgx") {
		t.Fatalf("go list: %v\n%s", err, deps)
	}
	if strings.Contains(string(deps), "sarama") || strings.Contains(string(deps), "franz-go") {
		t.Errorf("a Kafka client is linked:\n%s", deps)
	}
}
