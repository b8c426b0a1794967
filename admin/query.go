package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// usersQuery runs one of our statements around a user's query, which it knows
// as t(aggregate_type, aggregate_id, version). The query cannot write, and its
// text is not rewritten for the schema.
func (a *Admin) usersQuery(ctx context.Context, query string, ours pg.Statement) error {
	query = strings.TrimRight(query, "; \t\r\n")
	if query == "" {
		return errors.New("the query is empty")
	}
	before, after, _ := strings.Cut(a.db.Schema.SQL(ours.SQL), usersRows)
	sql := before + `(SELECT type::text COLLATE "C" AS aggregate_type, id::text COLLATE "C" AS aggregate_id, version::bigint
		FROM (` + "\n" + query + "\n" + `) query(type, id, version)) t` + after

	err := pgx.BeginTxFunc(ctx, a.db.Pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		rows, err := tx.Query(ctx, sql, pgx.QueryExecModeExec)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			if err := ours.Row(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	if err != nil {
		return fmt.Errorf("the query, which must select aggregate type, id and version: %w", err)
	}
	return nil
}

// usersRows stands for the user's query in a FROM clause. No schema's name can hold it.
const usersRows = "\x00"

var errNull = errors.New("a row holds NULL")
