package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// These run statements in a transaction of the user's. That may be database/sql's, which can return only single rows.

// Querier is a pool or a transaction.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Exec runs a statement whose rows do not matter.
func Exec(ctx context.Context, tx pgx.Tx, schema pg.Schema, s pg.Statement) error {
	_, err := tx.Exec(ctx, schema.SQL(s.SQL), s.Args...)
	return schema.Explain(err)
}

func queryText(ctx context.Context, q Querier, schema pg.Schema, s pg.Statement) (text string, err error) {
	err = q.QueryRow(ctx, schema.SQL(s.SQL), s.Args...).Scan(&text)
	return text, schema.Explain(err)
}

// Durably stands in for such a transaction where the user gave none. No crash can erase its commit.
func Durably(ctx context.Context, db pg.DB, work func(pgx.Tx) error) error {
	conn, err := pg.Acquire(ctx, db.Pool)
	if err != nil {
		return err
	}
	defer conn.Release()
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: pg.Begin + `; SELECT ` + pg.Durable}, work)
}
