package usertx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/eventtx"
)

// ErrManaged is what Commit and Rollback return to users' code. They have no other effect.
var ErrManaged = errors.New("inorder ends this transaction: return nil to commit, or an error to roll back")

// ErrEnded marks the failure of code that got round the guard, as through [pgx.Rows.Conn], and may have committed.
var ErrEnded = errors.New("it ended the transaction with SQL of its own, so part of its work may have been committed")

// guard is a transaction, or one of its savepoints, as users' code sees it. The code cannot
// commit it, and if it keeps it, must not reach whichever transaction has the connection next.
type guard struct {
	*loan
	tx        pgx.Tx
	savepoint bool
}

// loan is what the guards of one call share.
type loan struct {
	owner  *Tx
	closed atomic.Bool
	// refused means that the code tried to end the transaction with SQL.
	refused atomic.Bool
	// traps counts those that [guard.Conn] has set, and xid is the transaction that has the first.
	traps int
	xid   string
}

func newGuard(t *Tx) guard { return guard{loan: &loan{owner: t}, tx: t.tx} }

// isOpen is false too once the code has rolled back on the connection itself. What it wrote next would commit at once, at each retry.
func (g guard) isOpen() bool { return !g.closed.Load() && g.tx.Conn().PgConn().TxStatus() != 'I' }

func (g guard) open() pgx.Tx {
	if !g.isOpen() {
		return eventtx.Closed
	}
	return g.tx
}

func (g guard) Begin(ctx context.Context) (_ pgx.Tx, err error) {
	if g.tx, err = g.open().Begin(ctx); err != nil {
		return nil, err
	}
	g.savepoint = true
	return g, nil
}

func (g guard) Commit(ctx context.Context) error {
	if !g.savepoint {
		return ErrManaged
	}
	return g.open().Commit(ctx)
}

func (g guard) Rollback(ctx context.Context) error {
	if !g.savepoint {
		return ErrManaged
	}
	return g.open().Rollback(ctx)
}

func (g guard) LargeObjects() pgx.LargeObjects {
	if !g.closed.Load() {
		g.owner.lent = true
	}
	return g.open().LargeObjects()
}

// refuses reports whether the SQL would end the transaction. The call then fails
// whatever it returns: it would commit what its author meant to roll back.
func (g guard) refuses(sql string) bool {
	refused := endsTransaction(sql)
	if refused {
		g.refused.Store(true)
	}
	return refused
}

func (g guard) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if g.refuses(sql) {
		return pgconn.CommandTag{}, ErrManaged
	}
	return g.open().Exec(ctx, sql, args...)
}

func (g guard) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if g.refuses(sql) {
		return eventtx.Failed(ErrManaged).Query()
	}
	return g.open().Query(ctx, sql, args...)
}

func (g guard) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if g.refuses(sql) {
		return eventtx.Failed(ErrManaged).QueryRow()
	}
	return g.open().QueryRow(ctx, sql, args...)
}

func (g guard) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	if slices.ContainsFunc(batch.QueuedQueries, func(q *pgx.QueuedQuery) bool { return g.refuses(q.SQL) }) {
		return eventtx.Failed(ErrManaged)
	}
	return g.open().SendBatch(ctx, batch)
}

func (g guard) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	return g.open().CopyFrom(ctx, table, columns, rows)
}

func (g guard) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if g.refuses(sql) {
		return nil, ErrManaged
	}
	return g.open().Prepare(ctx, name, sql)
}

// A cursor WITH HOLD is read when its transaction commits. One that cannot be read
// is a trap: COMMIT fails, with the unknown setting's name as its reason.
const (
	xidSQL     = `SELECT pg_current_xact_id(); `
	setTrapSQL = xidSQL + `DECLARE inorder_guard_%d CURSOR WITH HOLD FOR SELECT current_setting('inorder ends this transaction: do not COMMIT')`
)

// Conn sets a trap, since nothing looks at what is sent on the connection itself.
// Each call sets one: a savepoint's rollback may have taken the last away.
func (g guard) Conn() *pgx.Conn {
	conn := g.open().Conn()
	if conn == nil || conn.PgConn().IsBusy() {
		return conn
	}
	// A failure is the transaction's, and a hang ends when the call's socket is closed.
	if results, err := conn.PgConn().Exec(context.Background(), fmt.Sprintf(setTrapSQL, g.traps)).ReadAll(); err == nil {
		if g.traps++; g.xid == "" {
			g.xid = string(results[0].Rows[0][0])
		}
	}
	return conn
}

// takeBack checks that code which returned nil has left the transaction fit to commit, and clears its traps.
func (l *loan) takeBack(ctx context.Context, conn *pgconn.PgConn) error {
	const ended = "it ended the transaction, or tried to, with SQL of its own"
	switch {
	case conn.IsBusy():
		return Blamed(Code, errors.New("it left rows or a batch open"))
	case conn.TxStatus() == 'E':
		return Blamed(Code, errors.New("it returned nil after a failed SQL statement"))
	case conn.TxStatus() != 'T' || l.refused.Load():
		return Blamed(Code, errors.New(ended))
	case l.traps == 0:
		return nil
	}
	results, err := conn.Exec(ctx, xidSQL+`CLOSE ALL`).ReadAll()
	switch {
	case err != nil:
		return Blamed(Unclear, err)
	case string(results[0].Rows[0][0]) != l.xid:
		return Blamed(Code, errors.New(ended))
	}
	return nil
}
