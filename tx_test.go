package inorder_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/sqltx"
)

// A writer is a service on one connection, whose round trips are counted.
type writer struct {
	*inorder.Service
	db    *inordertest.DB
	mode  pgx.QueryExecMode
	trips atomic.Int64
}

// countedConn counts writes. pgx writes once, and then waits for the answer.
type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

func inEachQueryMode(t *testing.T, test func(t *testing.T, ctx context.Context, w *writer)) {
	t.Parallel()
	db := inordertest.NewDB(t)
	for mode := pgx.QueryExecModeCacheStatement; mode <= pgx.QueryExecModeSimpleProtocol; mode++ {
		t.Run(mode.String(), func(t *testing.T) {
			w := &writer{db: db, mode: mode}
			w.Service = newWriter(t, db, newPool(t, db, func(c *pgxpool.Config) {
				c.MaxConns, c.ConnConfig.DefaultQueryExecMode = 1, mode
				c.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
				c.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
					conn, err := new(net.Dialer).DialContext(ctx, network, addr)
					return countedConn{conn, &w.trips}, err
				}
			}))
			_, err := db.Pool.Exec(t.Context(), `DELETE FROM events; DROP TABLE orders; CREATE TABLE orders (id text PRIMARY KEY)`)
			must(t, err)
			test(t, t.Context(), w)
		})
	}
}

func insertOrder(ctx context.Context, tx pgx.Tx, id string) error {
	_, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1) ON CONFLICT DO NOTHING`, id)
	return err
}

func TestBeginAndEventsAddNoRoundTrip(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		emit := func(tx pgx.Tx) error { return errors.Join(Noted.Emit(tx, "b", ""), Noted.Emit(tx, "a", "")) }
		exec := func(tx pgx.Tx) error { return insertOrder(ctx, tx, "1") }
		queryRow := func(tx pgx.Tx) error { return tx.QueryRow(ctx, `SELECT count(*) FROM orders`).Scan(new(int)) }
		query := func(tx pgx.Tx) error {
			rows, _ := tx.Query(ctx, `SELECT generate_series(1, @n::int)`, pgx.NamedArgs{"n": 3})
			_, err := pgx.CollectRows(rows, pgx.RowTo[int])
			return err
		}
		batch := func(tx pgx.Tx) error {
			var b pgx.Batch
			b.Queue(`SELECT 1`)
			return tx.SendBatch(ctx, &b).Close()
		}
		type steps []func(pgx.Tx) error
		for _, c := range []struct {
			name  string
			steps steps
			trips int64
		}{
			{"nothing", nil, 0},
			{"events alone", steps{emit}, 1},
			{"a row, then events", steps{exec, emit}, 2},
			{"events around every kind of statement", steps{emit, query, emit, exec, emit, queryRow, emit, batch, emit}, 5},
		} {
			for range 2 { // The first prepares the statements.
				w.trips.Store(0)
				must(t, w.Tx(ctx, func(tx *inorder.Tx) (err error) {
					for _, step := range c.steps {
						err = errors.Join(err, step(tx))
					}
					return err
				}))
			}
			if w.mode == pgx.QueryExecModeDescribeExec {
				c.trips *= 2 // It describes everything first.
			}
			if got := w.trips.Load(); got != c.trips {
				t.Errorf("%s: %d round trips, want %d", c.name, got, c.trips)
			}
		}
		requireRows(t, w.db, `SELECT count(*)::text FROM events`, "28")
	})
}

func TestEmittedEventsKeepTheirPlace(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		_, err := w.db.Pool.Exec(ctx, pg.Schema(w.db.Schema).SQL(`
			CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN PERFORM inorder.append('note', 'a', 'Noted', convert_to(NEW.id, 'UTF8')); RETURN NULL; END $$;
			CREATE TRIGGER note AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION note()`))
		must(t, err)
		var want []string
		must(t, w.Tx(ctx, func(tx *inorder.Tx) error {
			after := func(name string, statement func() (any, error)) {
				want = append(want, "before "+name, name)
				must(t, Noted.Emit(tx, "a", "before "+name))
				_, err := statement()
				must(t, err)
			}
			after("script", func() (any, error) { return tx.Exec(ctx, `SELECT 1; INSERT INTO orders VALUES ('script')`) })
			after("append", func() (any, error) { return Noted.Append(ctx, tx, "a", "append") })
			after("append all", func() (any, error) {
				event, _ := Noted.Event("a", "append all")
				return outbox.Outbox{}.AppendAll(ctx, tx, event)
			})
			after("trigger", func() (any, error) { return nil, insertOrder(ctx, tx, "trigger") })
			after("option", func() (any, error) {
				return tx.Exec(ctx, `INSERT INTO orders VALUES ($1)`, pgx.QueryExecModeSimpleProtocol, "option")
			})
			after("copy", func() (any, error) {
				return tx.CopyFrom(ctx, pgx.Identifier{"orders"}, []string{"id"}, pgx.CopyFromRows([][]any{{"copy"}}))
			})
			after("conn", func() (any, error) { return tx.Conn().Exec(ctx, `INSERT INTO orders VALUES ('conn')`) })
			_, err := tx.Prepare(ctx, "insert", `INSERT INTO orders VALUES ($1)`)
			must(t, err)
			after("prepared", func() (any, error) { return tx.Exec(ctx, "insert", "prepared") })
			return nil
		}))
		requireNotes(t, w.db, "a", want...)
	})
}

func TestSavepointsRollbackDiscardsOnlyItsOwnEvents(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		regret := errors.New("regret")
		must(t, w.Tx(ctx, func(tx *inorder.Tx) error {
			must(t, Noted.Emit(tx, "a", "first"))
			err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
				must(t, errors.Join(Noted.Emit(tx, "a", "sent"), insertOrder(ctx, tx, "1")))
				must(t, pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return Noted.Emit(tx, "a", "released within") }))
				return errors.Join(Noted.Emit(tx, "a", "queued"), regret)
			})
			requireError(t, err, "regret")
			must(t, pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return Noted.Emit(tx, "a", "released") }))

			err = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return Noted.Emit(tx, "", "refused") })
			if !errors.Is(err, outbox.ErrInvalid) {
				t.Errorf("a savepoint with an invalid event: %v", err)
			}

			_, err = tx.Exec(ctx, `SAVEPOINT by_hand`)
			must(t, err)
			_, err = tx.Exec(ctx, `SELECT 1/0`)
			requireError(t, err, "division by zero")
			must(t, Noted.Emit(tx, "a", "after the failure"))
			_, err = tx.Exec(ctx, `ROLLBACK TO by_hand`)
			return errors.Join(err, Noted.Emit(tx, "a", "last"))
		}))
		requireNotes(t, w.db, "a", "first", "released", "last")
		requireRows(t, w.db, `TABLE orders`)
	})
}

func TestRefusedEventFailsTheTransactionUnderItsOwnName(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		taken := outbox.Event{Aggregate: outbox.Aggregate{Type: "note", ID: "a"}, Type: "Taken", Version: 1, ID: "taken"}
		must(t, w.Tx(ctx, func(tx *inorder.Tx) error { return tx.Emit(taken) }))
		for kind, event := range map[error]outbox.Event{
			outbox.ErrInvalid:         {Aggregate: outbox.Aggregate{Type: "no spaces", ID: "a"}, Type: "Bad"},
			outbox.ErrVersionConflict: {Aggregate: taken.Aggregate, Type: "Bad", Version: 1},
			outbox.ErrIDConflict:      {Aggregate: taken.Aggregate, Type: "Bad", ID: "taken"},
		} {
			for name, then := range map[string]func(pgx.Tx) error{
				"commit":   func(pgx.Tx) error { return nil },
				"returned": func(tx pgx.Tx) error { return insertOrder(ctx, tx, "1") },
				"ignored":  func(tx pgx.Tx) error { _ = insertOrder(ctx, tx, "1"); return nil },
				"replaced": func(tx pgx.Tx) error { _ = insertOrder(ctx, tx, "1"); return errors.New("could not save") },
			} {
				err := w.Tx(ctx, func(tx *inorder.Tx) error {
					must(t, errors.Join(Noted.Emit(tx, "b", "innocent"), tx.Emit(event)))
					return then(tx)
				})
				// With the server's code, a version conflict would pass for a duplicate order.
				if !errors.Is(err, kind) || !strings.Contains(err.Error(), `emit "Bad"`) || pg.Code(err) != "" {
					t.Errorf("%v, %s: got %v", kind, name, err)
				}
			}
		}
		requireNotes(t, w.db, "b")
		requireRows(t, w.db, `TABLE orders`)
	})
}

func TestStatementsErrorIsNotBlamedOnAnEvent(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		for code, sql := range map[string]string{
			pgerrcode.UndefinedTable:  `SELECT FROM nowhere WHERE $1`,
			pgerrcode.SyntaxError:     `SELECT FROM WHERE $1`,
			pgerrcode.UniqueViolation: `INSERT INTO orders SELECT 'twice' FROM generate_series(1, 2) WHERE $1`,
		} {
			for _, first := range []bool{true, false} {
				err := w.Tx(ctx, func(tx *inorder.Tx) error {
					if !first {
						must(t, insertOrder(ctx, tx, "1"))
					}
					must(t, Noted.Emit(tx, "a", "before"))
					_, err := tx.Exec(ctx, sql, true)
					if _, plain := err.(*pgconn.PgError); pg.Code(err) != code || !plain && !errors.As(err, new(*pgconn.PrepareError)) { //nolint:errorlint // Nothing of ours may wrap it.
						t.Errorf("%s, first=%v: got %T %v", sql, first, err, err)
					}
					return Noted.Emit(tx, "a", "after")
				})
				if !errors.Is(err, pgx.ErrTxCommitRollback) {
					t.Errorf("%s, first=%v: a commit after the failure returned %v", sql, first, err)
				}
			}
		}
		err := w.Tx(ctx, func(tx *inorder.Tx) error {
			must(t, Noted.Emit(tx, "a", "before"))
			_, err := tx.Exec(ctx, `SELECT $1::int`, make(chan int))
			return err
		})
		requireError(t, err, "encode")
		requireNotes(t, w.db, "a")
		requireRows(t, w.db, `TABLE orders`)
	})
}

func TestOnlyReturningNilCommits(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		for name, end := range map[string]func(pgx.Tx) error{
			"error":    func(pgx.Tx) error { return errors.New("regret") },
			"panic":    func(pgx.Tx) error { panic("regret") },
			"rollback": func(tx pgx.Tx) error { _ = tx.Rollback(ctx); return nil },
			"commit":   func(tx pgx.Tx) error { _ = tx.Commit(ctx); return nil },
			"open rows": func(tx pgx.Tx) error {
				_, _ = tx.Query(ctx, `SELECT generate_series(1, 5)`)
				return Noted.Emit(tx, "a", "last")
			},
		} {
			var kept pgx.Tx
			err := func() (err error) {
				defer func() {
					if cause := recover(); cause != nil {
						err = fmt.Errorf("panic: %v", cause)
					}
				}()
				return w.Tx(ctx, func(tx *inorder.Tx) error {
					kept = tx
					must(t, errors.Join(Noted.Emit(tx, "a", "sent"), insertOrder(ctx, tx, "1"), Noted.Emit(tx, "a", "queued")))
					return end(tx)
				})
			}()
			if err == nil || strings.HasPrefix(err.Error(), "panic") != (name == "panic") {
				t.Errorf("%s: got %v", name, err)
			}
			if emit, exec := Noted.Emit(kept, "a", "late"), insertOrder(ctx, kept, "2"); !errors.Is(emit, pgx.ErrTxClosed) || !errors.Is(exec, pgx.ErrTxClosed) {
				t.Errorf("%s: a transaction that was kept returned %v and %v", name, emit, exec)
			}
		}
		must(t, w.Tx(ctx, func(tx *inorder.Tx) error { return Noted.Emit(tx, "a", "committed") }))
		requireNotes(t, w.db, "a", "committed")
		requireRows(t, w.db, `TABLE orders`)
	})
}

func TestConnectionOfATransactionThatCouldNotBeginRunsNothing(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		request, cancel := context.WithCancel(ctx)
		err := w.Tx(request, func(tx *inorder.Tx) error {
			cancel()
			_, err := tx.Conn().Exec(ctx, `INSERT INTO orders VALUES ('outside')`)
			return err
		})
		requireError(t, err, "closed")
		requireRows(t, w.db, `TABLE orders`)
	})
}

func TestEventsCanBeEmittedWhileReadingRowsFromOneBuffer(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		must(t, w.Tx(ctx, func(tx *inorder.Tx) error {
			rows, _ := tx.Query(ctx, `SELECT generate_series(1, 3)::text`)
			buffer := make([]byte, 1)
			for rows.Next() {
				copy(buffer, rows.RawValues()[0])
				must(t, tx.Emit(outbox.Event{Aggregate: outbox.Aggregate{Type: "note", ID: "a"}, Type: "Noted", Payload: buffer}))
				requireError(t, insertOrder(ctx, tx, "1"), "busy")
			}
			return rows.Err()
		}))
		requireNotes(t, w.db, "a", "1", "2", "3")
	})
}

func TestTransactionHasItsOptions(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		var level string
		must(t, w.TxWith(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable}, func(tx *inorder.Tx) error {
			must(t, Noted.Emit(tx, "a", "strict"))
			return tx.QueryRow(ctx, `SHOW transaction_isolation`).Scan(&level)
		}))
		if level != "serializable" {
			t.Errorf("isolation is %q", level)
		}
		err := w.TxWith(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx *inorder.Tx) error {
			must(t, insertOrder(ctx, tx, "1"))
			must(t, newWriter(t, w.db, w.db.Pool).Tx(ctx, func(tx *inorder.Tx) error { return Noted.Emit(tx, "a", "rival") }))
			return Noted.Emit(tx, "a", "stale")
		})
		if pg.Code(err) != pgerrcode.SerializationFailure {
			t.Errorf("got %v, want the serialization failure that callers retry on", err)
		}
		requireNotes(t, w.db, "a", "strict", "rival")
	})
}

func TestTransactionsThatEmitInOppositeOrdersDoNotDeadlock(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	app := newWriter(t, db, db.Pool)
	var writers errgroup.Group
	for _, ids := range []string{"abcdefgh", "hgfedcba"} {
		writers.Go(func() (err error) {
			for i := 0; i < 50 && err == nil; i++ {
				err = app.Tx(t.Context(), func(tx *inorder.Tx) (err error) {
					for _, id := range ids {
						err = errors.Join(err, Noted.Emit(tx, string(id), ""))
					}
					return err
				})
			}
			return err
		})
	}
	must(t, writers.Wait())
	requireRows(t, db, `SELECT DISTINCT max(version)::text FROM events GROUP BY aggregate_id`, "100")
}

func TestEventsNeverGoToAnotherSchemaUnasked(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), inordertest.NewDB(t)
	other := inordertest.NewDBAt(t, db.URL)
	app, elsewhere := newWriter(t, db, db.Pool), Noted
	elsewhere.Outbox.Schema = other.Schema
	use := func(tx pgx.Tx) error {
		requireError(t, elsewhere.Emit(tx, "a", "mixed up"), other.Schema)
		_, asked := elsewhere.Append(ctx, tx, "a", "asked")
		return errors.Join(asked, Noted.Emit(tx, "a", "emitted"), pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			_, err := Noted.Append(ctx, tx, "a", "appended")
			return err
		}))
	}
	must(t, app.Tx(ctx, func(tx *inorder.Tx) error { return use(tx) }))
	must(t, app.Tx(ctx, func(tx *inorder.Tx) error {
		return sqltx.View(ctx, tx, func(tx *sql.Tx) error { return use(sqltx.Wrap(tx)) })
	}))
	must(t, pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		requireError(t, Noted.Emit(tx, "a", "to nowhere"), "Service.In")
		return use(app.In(ctx, tx))
	}))
	requireNotes(t, db, "a", slices.Repeat([]string{"emitted", "appended"}, 3)...)
	requireNotes(t, other, "a", "asked", "asked", "asked")
}

func TestEmittingWithoutTheSchemaSaysWhatToRun(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, ctx context.Context, w *writer) {
		pool := newPool(t, w.db, func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = w.mode })
		app := newWriter(t, &inordertest.DB{Pool: w.db.Pool, Schema: "missing"}, pool)
		for i, use := range []func(*inorder.Tx) error{
			func(tx *inorder.Tx) error { return Noted.Emit(tx, "a", "") },
			func(tx *inorder.Tx) error { return errors.Join(Noted.Emit(tx, "a", ""), insertOrder(ctx, tx, "1")) },
			func(tx *inorder.Tx) error { return errors.Join(insertOrder(ctx, tx, "1"), Noted.Emit(tx, "a", "")) },
			func(tx *inorder.Tx) error { _, _ = Noted.Emit(tx, "a", ""), insertOrder(ctx, tx, "1"); return nil },
		} {
			if err := app.Tx(ctx, use); !errors.Is(err, migrations.ErrNotMigrated) {
				t.Errorf("case %d: got %v", i, err)
			}
		}
		requireRows(t, w.db, `TABLE orders`)
	})
}

func TestEventsDoNotOutliveARollbackInSQL(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	err := newWriter(t, db, db.Pool).Tx(t.Context(), func(tx *inorder.Tx) error {
		_, err := tx.Exec(t.Context(), `INSERT INTO orders VALUES ('1'); ROLLBACK`)
		return errors.Join(err, Noted.Emit(tx, "1", "placed"))
	})
	requireError(t, err, "the Service ends this transaction")
	requireNotes(t, db, "1")
}
