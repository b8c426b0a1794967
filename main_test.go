package inorder_test

import (
	"context"
	"log"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		// Watermill leaves this one behind when a router fails, or is stopped, between two subscriptions.
		testharness.Main(m, goleak.IgnoreAnyFunction("github.com/ThreeDotsLabs/watermill/message.(*Router).watchAllHandlersStopped.func1"))
	} else if err := runChild(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// Noted is an event whose payload tells it from others.
var Noted = outbox.Kind[string]{AggregateType: "note", EventType: "Noted"}

var must = testharness.NoError

func requireError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}

// newPool returns another pool on db.
func newPool(t testing.TB, db *inordertest.DB, adjust func(*pgxpool.Config)) *pgxpool.Pool {
	t.Helper()
	config := db.Pool.Config()
	adjust(config)
	return testharness.Pool(t, config)
}

// newWriter returns a service that is never run, and makes the table "orders".
func newWriter(t testing.TB, db *inordertest.DB, pool *pgxpool.Pool) *inorder.Service {
	t.Helper()
	app, err := inorder.New(pool, inorder.Config{Name: "orders", Schema: db.Schema, NoRelay: true, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	_, err = db.Pool.Exec(t.Context(), `CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY)`)
	must(t, err)
	return app
}

func requireRows(t *testing.T, db *inordertest.DB, sql string, want ...string) {
	t.Helper()
	rows, _ := db.Pool.Query(t.Context(), sql)
	got, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(t, err)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", sql, diff)
	}
}

// requireNotes compares the committed notes of one aggregate, in order.
func requireNotes(t *testing.T, db *inordertest.DB, id string, want ...string) {
	t.Helper()
	requireRows(t, db, `SELECT btrim(convert_from(payload, 'UTF8'), '"') FROM events
		WHERE aggregate_type = 'note' AND aggregate_id = '`+id+`' ORDER BY version`, want...)
}
