package saga_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

// job is the state of most sagas here.
type job struct {
	Notes []string
	Items []string
}

func (j *job) note(text string) { j.Notes = append(j.Notes, text) }
func (j job) items() []string   { return j.Items }

type (
	steps = []saga.Step[job]
	local = saga.Local[job]
)

var (
	do      = saga.NewCommand[string, string]("worker", "Do")
	undo    = saga.NewCommand[string, string]("worker", "Undo")
	goAhead = saga.NewSignal[string]("go")

	errBroken = errors.New("broken")
	quickly   = saga.Retry{Delay: time.Millisecond, MaxDelay: 10 * time.Millisecond}
)

const effectsTable = `CREATE TABLE effects (n bigserial, saga text, what text)`

func write(ctx context.Context, tx pgx.Tx, id, what string) error {
	_, err := tx.Exec(ctx, `INSERT INTO effects (saga, what) VALUES ($1, $2)`, id, what)
	return err
}

func writing(what string) func(context.Context, *saga.Tx, *job) error {
	return func(ctx context.Context, tx *saga.Tx, _ *job) error { return write(ctx, tx, tx.SagaID, what) }
}

func returning(err error) func(context.Context, *saga.Tx, *job) error {
	return func(context.Context, *saga.Tx, *job) error { return err }
}

// step writes its name, and its undo writes "-name".
func step(name string) local { return local{Name: name, Do: writing(name), Undo: writing("-" + name)} }

var refusal = local{Name: "no", Do: returning(saga.Refuse("no"))}

// remote has the worker write as step does, and notes the replies.
func remote(name string) saga.Remote[job] {
	request := func(job) string { return name }
	return saga.Remote[job]{Name: name, Do: saga.Call(do, request, (*job).note), Undo: saga.Call(undo, request, (*job).note), Timeout: time.Minute}
}

func waiting(name string) saga.Wait[job] {
	return saga.Wait[job]{Name: name, For: saga.Receive(goAhead, func(j *job, text string) error {
		j.note(text)
		return nil
	})}
}

// serve has p write each command, and then return what verdict, if set, says of it.
func serve(p *saga.Participant, verdict func(what string, r saga.Request[string]) error) {
	for prefix, command := range map[string]saga.Command[string, string]{"": do, "-": undo} {
		saga.Handle(p, command, func(ctx context.Context, tx pgx.Tx, r saga.Request[string]) (string, error) {
			err := write(ctx, tx, r.SagaID, prefix+r.Body)
			if err == nil && verdict != nil {
				err = verdict(prefix+r.Body, r)
			}
			return prefix + r.Body, err
		})
	}
}

func runner(t *testing.T, steps ...saga.Step[job]) *sagatest.Runner[job] {
	t.Helper()
	r := sagatest.New(t, saga.Define("job.v1", steps...))
	exec(t, r.Pool, effectsTable)
	return r
}

func newDB(t testing.TB) *inordertest.DB {
	t.Helper()
	db := inordertest.NewDB(t)
	exec(t, db.Pool, effectsTable)
	return db
}

func exec(t testing.TB, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	_, err := pool.Exec(t.Context(), sql, args...)
	ok(t, err)
}

func column[T any](t testing.TB, pool *pgxpool.Pool, sql string, args ...any) []T {
	t.Helper()
	rows, _ := pool.Query(t.Context(), sql, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	ok(t, err)
	return values
}

func wantEffects(t *testing.T, pool *pgxpool.Pool, id string, want ...string) {
	t.Helper()
	equal(t, column[string](t, pool, `SELECT what FROM effects WHERE saga = $1 ORDER BY n`, id), want)
}

func wantEntry(t *testing.T, history []string, entry string) {
	t.Helper()
	if !slices.Contains(history, entry) {
		t.Fatalf("no %q in %q", entry, history)
	}
}

var ok = testharness.NoError

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func newEngine(t testing.TB, pool *pgxpool.Pool, config saga.Config, definitions ...saga.AnyDefinition) *saga.Engine {
	t.Helper()
	config.Logger, config.PollInterval = slog.New(slog.DiscardHandler), max(config.PollInterval, 20*time.Millisecond)
	e, err := saga.NewEngine(pool, config, definitions...)
	ok(t, err)
	return e
}

// background runs a service until stop is called or the test ends.
func background(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func running(t testing.TB, db *inordertest.DB, definitions ...saga.AnyDefinition) (client *saga.Client, stop func()) {
	t.Helper()
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, definitions...)
	return e.Client, background(t, e.Run)
}

func start[S any](t testing.TB, pool *pgxpool.Pool, client *saga.Client, d *saga.Definition[S], id string, state S, options ...saga.StartOption) (started bool) {
	t.Helper()
	ok(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) (err error) {
		started, err = d.Start(t.Context(), tx, client, id, state, options...)
		return err
	}))
	return started
}

func await(t testing.TB, client *saga.Client, id string, want saga.Status) saga.RawSaga {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	s, err := client.Wait(ctx, id)
	if err != nil || s.Status != want {
		t.Fatalf("got %+v, %v; want it %s", s.Info, err, want)
	}
	return s
}

// awaitStep waits until the saga has begun to wait in a step.
func awaitStep(t *testing.T, client *saga.Client, id, step string) {
	t.Helper()
	testharness.Eventually(t, id+" reaches "+step, func() bool {
		s, err := client.Get(t.Context(), id)
		ok(t, err)
		return slices.ContainsFunc(s.Active, func(a saga.ActiveStep) bool { return a.Step == step && !a.Due.IsZero() })
	})
}
