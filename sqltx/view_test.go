package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/sqltx"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var must = testharness.NoError

func begin(t *testing.T) (*inordertest.DB, pgx.Tx) {
	t.Parallel()
	db := inordertest.NewDB(t)
	tx, err := db.Pool.Begin(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return db, tx
}

func TestViewReadsWhatPgxsOwnDriverDoes(t *testing.T) {
	db, tx := begin(t)
	const query = `SELECT true, 1::int2, 2::int4, $1::int8, 1.5::float4, 0.1::float8, 12345678901234567890.10::numeric,
		$2::text, ''::text, NULL::text, $3::bytea, ''::bytea, '{"a": 1}'::jsonb, '[1,  2]'::json, '2020-01-02'::date,
		'2020-01-02 03:04:05.000006'::timestamp, '2020-01-02 03:04:05+07'::timestamptz, 'infinity'::timestamptz,
		'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, $4::text[], '1 day'::interval, '10.0.0.0/8'::inet, '1/2'::pg_lsn`
	read := func(tx *sql.Tx) []any {
		values, dest := make([]any, 23), make([]any, 23)
		for i := range dest {
			dest[i] = &values[i]
		}
		must(t, tx.QueryRow(query, 3, sql.NullString{String: "é", Valid: true}, []byte{0, 255}, []string{"a", "b c"}).Scan(dest...))
		return values
	}
	reference := stdlib.OpenDBFromPool(db.Pool)
	defer reference.Close()
	own, err := reference.Begin()
	must(t, err)
	want := read(own)
	must(t, own.Rollback())
	must(t, sqltx.View(t.Context(), tx, func(view *sql.Tx) error {
		if diff := cmp.Diff(want, read(view)); diff != "" {
			t.Error(diff)
		}
		return nil
	}))
}

func TestViewCannotEndTheTransaction(t *testing.T) {
	db, tx := begin(t)
	event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: "1"}, Type: "Placed"}
	for _, end := range []func(*sql.Tx) error{(*sql.Tx).Commit, (*sql.Tx).Rollback} {
		err := sqltx.View(t.Context(), tx, func(view *sql.Tx) error {
			_, err := outbox.Outbox{Schema: db.Schema}.Append(t.Context(), sqltx.Wrap(view), event)
			must(t, err)
			if err := end(view); !errors.Is(err, sqltx.ErrBorrowed) {
				t.Errorf("ending the view: %v", err)
			}
			return nil
		})
		if !errors.Is(err, sqltx.ErrBorrowed) {
			t.Errorf("View returned %v, though its function ignored the refusal", err)
		}
	}
	db.RequireAppended(t, tx, event, event)
	var committed int
	must(t, db.Pool.QueryRow(t.Context(), `SELECT count(*) FROM events`).Scan(&committed))
	if committed != 0 {
		t.Errorf("%d events were committed", committed)
	}
}

func TestViewLeavesNothingOpenAndIsThenUseless(t *testing.T) {
	_, tx := begin(t)
	var kept *sql.Tx
	must(t, sqltx.View(t.Context(), tx, func(view *sql.Tx) error {
		kept = view
		stmt, err := view.Prepare(`SELECT generate_series(1, $1::int)`)
		must(t, err)
		_, err = stmt.Query(100_000)
		return err
	}))
	if _, err := kept.Exec(`SELECT 1`); !errors.Is(err, sql.ErrTxDone) {
		t.Errorf("a view outlived its call: %v", err)
	}
	must(t, tx.Commit(t.Context()))
}

func TestViewReportsFailuresAndKeepsToItsContext(t *testing.T) {
	_, tx := begin(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	must(t, sqltx.View(ctx, tx, func(view *sql.Tx) error {
		if _, err := view.Query(`SELECT 1 / $1::int`, 0); pg.Code(err) != "22012" {
			t.Errorf("dividing by zero: %v", err)
		}
		cancel()
		if _, err := view.Exec(`SELECT 1`); !errors.Is(err, context.Canceled) {
			t.Errorf("after the context ended: %v", err)
		}
		return nil
	}))
}
