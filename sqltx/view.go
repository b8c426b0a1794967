package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/inorder/inorder/outbox"
)

// ErrBorrowed means that Commit or Rollback was called on a [View].
var ErrBorrowed = errors.New("sqltx: a view cannot end its transaction: return nil to commit, or an error to roll back")

// services holds the transactions of Services, by their open views. Without it a
// view that is given to [Wrap] would append to the default schema.
var services sync.Map

// View calls use with a *sql.Tx that runs its statements in tx, which is the
// transaction of a consumer's handler or a saga's step. It takes no other
// connection, and ends when use returns. A statement with no context of its own gets ctx.
//
// The view's Commit and Rollback leave tx as it is. They return [ErrBorrowed],
// and so then does View. Savepoints work.
func View(ctx context.Context, tx pgx.Tx, use func(*sql.Tx) error) (err error) {
	db := sql.OpenDB(conn{ctx, tx})
	defer db.Close()
	// Otherwise database/sql could end the view on a goroutine of its own, after we return.
	view, err := db.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	if _, ofService := tx.(interface{ Outbox() outbox.Outbox }); ofService {
		services.Store(view, tx)
		defer services.Delete(view)
	}
	defer func() {
		// This closes any rows that were left open.
		if ended := errors.Is(view.Rollback(), sql.ErrTxDone); ended && !errors.Is(err, ErrBorrowed) {
			err = errors.Join(err, ErrBorrowed)
		}
	}()
	return use(view)
}

// conn is a whole database/sql driver, whose one connection is already in a transaction.
type conn struct {
	ctx context.Context
	tx  pgx.Tx
}

func (c conn) Connect(context.Context) (driver.Conn, error) { return c, nil }
func (c conn) Open(string) (driver.Conn, error)             { return c, nil }
func (c conn) Driver() driver.Driver                        { return c }
func (c conn) Begin() (driver.Tx, error)                    { return c, nil }
func (c conn) Prepare(query string) (driver.Stmt, error)    { return stmt{c, query}, nil }
func (conn) Commit() error                                  { return ErrBorrowed }
func (conn) Rollback() error                                { return ErrBorrowed }
func (conn) Close() error                                   { return nil }

// CheckNamedValue leaves every argument for pgx to encode.
func (conn) CheckNamedValue(*driver.NamedValue) error { return nil }

// stmt is only text: the pool's query mode decides whether it is prepared.
type stmt struct {
	conn
	query string
}

func (stmt) NumInput() int                              { return -1 }
func (stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }

func (s stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	tag, err := s.tx.Exec(s.bound(ctx), s.query, appendValues(nil, args)...)
	return driver.RowsAffected(tag.RowsAffected()), err
}

// resultFormats asks for text, which is what Scanners expect, except where
// the server's settings would shape that text.
var resultFormats = pgx.QueryResultFormatsByOID{
	pgtype.ByteaOID: pgx.BinaryFormatCode, pgtype.DateOID: pgx.BinaryFormatCode,
	pgtype.TimestampOID: pgx.BinaryFormatCode, pgtype.TimestamptzOID: pgx.BinaryFormatCode,
}

func (s stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	result, err := s.tx.Query(s.bound(ctx), s.query, appendValues([]any{resultFormats}, args)...)
	if err != nil {
		return nil, err
	}
	// Reading ahead makes a failed statement an error of the query, as with other drivers.
	r := &rows{rows: result, types: s.tx.Conn().TypeMap(), ahead: result.Next()}
	return r, result.Err()
}

func (c conn) bound(ctx context.Context) context.Context {
	if ctx.Done() == nil {
		return c.ctx
	}
	return ctx
}

func appendValues(values []any, args []driver.NamedValue) []any {
	for _, arg := range args {
		values = append(values, arg.Value)
	}
	return values
}

type rows struct {
	rows  pgx.Rows
	types *pgtype.Map
	ahead bool // The current row has not been handed out.
}

func (r *rows) Columns() (names []string) {
	for _, field := range r.rows.FieldDescriptions() {
		names = append(names, field.Name)
	}
	return names
}

func (r *rows) Close() error {
	r.rows.Close()
	return r.rows.Err()
}

func (r *rows) Next(dest []driver.Value) (err error) {
	if !r.ahead && !r.rows.Next() {
		if err := r.rows.Err(); err != nil {
			return err
		}
		return io.EOF
	}
	r.ahead = false
	fields := r.rows.FieldDescriptions()
	for i, raw := range r.rows.RawValues() {
		switch t, known := r.types.TypeForOID(fields[i].DataTypeOID); {
		case raw == nil:
			dest[i] = nil
		case !known:
			dest[i] = string(raw)
		default:
			if dest[i], err = t.Codec.DecodeDatabaseSQLValue(r.types, t.OID, fields[i].Format, raw); err != nil {
				return err
			}
		}
	}
	return nil
}
