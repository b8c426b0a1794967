// Package store is all of inorder's SQL, in a file for each table. Each call is
// one short transaction.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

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
	// rowsLately, if not zero, is how many rows are worth asking for while events are large.
	rowsLately atomic.Int64
}

// Open checks the schema, and returns a Store for the database's current epoch.
func Open(ctx context.Context, pool *pgxpool.Pool, schema pg.Schema) (*Store, error) {
	s := &Store{db: pg.DB{Pool: pool, Schema: schema}}
	if err := s.bound(ctx, func(ctx context.Context) error { return migrations.Check(ctx, pool, string(schema)) }); err != nil {
		return nil, err
	}
	var standby bool
	if err := s.Run(ctx, pg.Exec(`SELECT pg_is_in_recovery()`).Into(&standby)); err != nil {
		return nil, err
	}
	if standby {
		pool.Reset() // New connections may find the primary.
		return nil, ErrStandby
	}
	err := s.Run(ctx,
		pg.Exec(`INSERT INTO inorder.epoch (token) VALUES (gen_random_uuid()) ON CONFLICT DO NOTHING`),
		pg.Exec(`SELECT inorder.current_epoch()`).Into(&s.epoch))
	if err != nil {
		return nil, err
	}
	s.db.Guard = new(pg.Exec(`SELECT inorder.require_epoch($1::text)`, s.epoch))
	return s, nil
}

// Epoch returns what the require_epoch function takes. It is safe inside an SQL literal.
func (s *Store) Epoch() string { return s.epoch }

// Run runs statements as one transaction within the epoch.
func (s *Store) Run(ctx context.Context, statements ...pg.Statement) error {
	return s.bound(ctx, func(ctx context.Context) error { return s.db.Run(ctx, statements...) })
}

func (s *Store) bound(ctx context.Context, work func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err := work(bounded)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case bounded.Err() != nil:
		s.db.Pool.Reset() // If one connection went silent, so did the idle ones.
		return fmt.Errorf("no answer from the database in %v: %w", Timeout, err)
	case pg.Code(err) == newEpochCode:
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
