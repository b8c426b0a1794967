// Package store is all of inorder's SQL, in a file for each table. Each call is
// one short transaction.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/migrations"
)

// Timeout bounds each transaction, because a connection can go silent for ever.
const Timeout = 10 * time.Second

var (
	// ErrNewEpoch means that transaction ids and versions may have been issued
	// again, so that nothing remembered from before can be trusted.
	ErrNewEpoch = errors.New("the database restarted, failed over or was restored")
	// ErrStandby means that the database is a standby, whose snapshots omit open transactions.
	ErrStandby = errors.New("the database is a standby: connect to the primary")
	// ErrNoAnswer means that a transaction took longer than [Timeout].
	ErrNoAnswer = errors.New("no answer from the database")
)

// newEpochCode is the SQLSTATE that the require_epoch function raises.
const newEpochCode = "IO001"

// Runner runs statements as one transaction. A [pg.DB] is one, and so is a [Store].
type Runner interface {
	Run(ctx context.Context, statements ...pg.Statement) error
}

// Store is the database during one epoch. Once that ends, every method fails
// with [ErrNewEpoch].
type Store struct {
	db    pg.DB
	epoch string
	// hasStandby is whether commits waited for a synchronous standby, as of the latest transaction.
	hasStandby atomic.Bool
	// rowsLately, if not zero, is how many rows are worth asking for while events are large.
	rowsLately atomic.Int64
}

// With row_security off, a query that a policy would filter fails instead.
const guardSQL = `SELECT inorder.require_epoch($1::text), set_config('row_security', 'off', true), ` + pg.HasStandby

// Open checks the schema, and returns a Store for the database's current epoch.
func Open(ctx context.Context, pool *pgxpool.Pool, schema pg.Schema) (*Store, error) {
	s := &Store{db: pg.DB{Pool: pool, Schema: schema}}
	if err := s.bound(ctx, func(ctx context.Context) error { return migrations.Check(ctx, pool, string(schema)) }); err != nil {
		return nil, err
	}
	var (
		standby bool
		secured []string
	)
	switch err := s.Run(ctx, pg.Exec(`SELECT pg_is_in_recovery()`).Into(&standby), RowSecured(schema, &secured)); {
	case err != nil:
		return nil, err
	case standby:
		return nil, ErrStandby
	case len(secured) > 0:
		return nil, fmt.Errorf("row-level security on %s could hide rows from this role: disable it there, or give the role BYPASSRLS",
			strings.Join(secured, ", "))
	}
	err := s.Run(ctx, withoutFlush,
		beginEpoch,
		pg.Exec(`SELECT inorder.current_epoch()`).Into(&s.epoch))
	if err != nil {
		return nil, err
	}
	s.db.Guard = new(pg.Exec(guardSQL, s.epoch).Each(func(rows pgx.Rows) error {
		var hasStandby bool
		err := rows.Scan(nil, nil, &hasStandby)
		s.hasStandby.Store(hasStandby)
		return err
	}))
	return s, nil
}

// RowSecured lists those of the relay's tables on which row-level security applies to the current role.
func RowSecured(schema pg.Schema, tables *[]string) pg.Statement {
	return pg.Exec(`SELECT ARRAY(SELECT relname::text FROM pg_class
		WHERE relname = ANY ('{events,blocks,given_ids,cursors,holds,positions,shards,relays,epoch,policy_statements}')
		  AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1::name) AND row_security_active(oid) ORDER BY 1)`,
		schema.Name()).Into(tables)
}

// Epoch identifies the store's epoch.
func (s *Store) Epoch() string { return s.epoch }

// RequireEpoch returns a statement that fails outside the epoch, for a connection of the caller's own.
func (s *Store) RequireEpoch() string {
	return s.db.Schema.SQL(`SELECT inorder.require_epoch('`) + s.epoch + `')`
}

// Run runs statements as one transaction within the epoch.
func (s *Store) Run(ctx context.Context, statements ...pg.Statement) error {
	return s.bound(ctx, func(ctx context.Context) error { return s.db.Run(ctx, statements...) })
}

// HasStandby reports, without I/O, whether what was last read needs [Store.Confirm].
func (s *Store) HasStandby() bool { return s.hasStandby.Load() }

// Confirm returns nil once the synchronous standby has all that the store has
// read. It waits as long as ctx allows.
func (s *Store) Confirm(ctx context.Context) error {
	conn, err := pg.Acquire(ctx, s.db.Pool)
	if err != nil {
		return err
	}
	defer conn.Release()
	// A standby that was promoted since the read would confirm what it never had.
	return epochEnded(pg.CommitConfirmed(ctx, conn.Conn().PgConn(), s.RequireEpoch()))
}

func (s *Store) bound(ctx context.Context, work func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err := work(bounded)
	if err != nil && ctx.Err() == nil && bounded.Err() != nil && !errors.Is(err, pg.ErrPoolExhausted) {
		return fmt.Errorf("%w in %v: %w", ErrNoAnswer, Timeout, err)
	}
	return epochEnded(err)
}

func epochEnded(err error) error {
	if pg.Code(err) == newEpochCode {
		return ErrNewEpoch
	}
	return err
}

// withoutFlush lets a transaction commit before the disk or a standby has it.
var withoutFlush = pg.Exec(`SET LOCAL synchronous_commit = off`)

// column returns one field of each item, for unnest to zip up again.
func column[Item, Field any](items []Item, field func(*Item) Field) []Field {
	fields := make([]Field, len(items))
	for i := range items {
		fields[i] = field(&items[i])
	}
	return fields
}
