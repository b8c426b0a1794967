// Package admin inspects and repairs inorder's tables. It is the logic behind
// the inorder command, and is as fit for users' own tools. Its results are plain
// structs that marshal to JSON. It links no Kafka client.
package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/saga"
)

// ErrProducerOpen means that a repair gave up waiting for a transaction that
// has appended and is still open. Try again once that has ended.
var ErrProducerOpen = errors.New("a transaction that appended is still open")

// Config configures an [Admin]. The zero value is ready to use.
type Config struct {
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	// Actor names who is at work, in the audit log, beside the database role.
	Actor string
}

// Admin inspects and repairs one schema. It is safe for concurrent use, and
// beside running relays and consumers.
type Admin struct {
	db      pg.DB
	actor   string
	sagas   *saga.Client
	backlog backlogCache
}

// New returns an Admin for the schema in pool. It does no I/O.
func New(pool *pgxpool.Pool, config Config) (*Admin, error) {
	if pool == nil {
		return nil, errors.New("admin: a pool is required")
	}
	schema := pg.Schema(config.Schema)
	if err := schema.Validate(); err != nil {
		return nil, fmt.Errorf("admin: Config.Schema: %w", err)
	}
	sagas, err := saga.NewClient(pool, config.Schema)
	if err != nil {
		return nil, err
	}
	return &Admin{db: pg.DB{Pool: pool, Schema: schema}, actor: config.Actor, sagas: sagas}, nil
}

func (a *Admin) checkSchema(ctx context.Context) error {
	return migrations.Check(ctx, a.db.Pool, a.db.Schema.Name())
}

// producerPatience is longer than the second after which autovacuum gives way.
const producerPatience = 2 * time.Second

// runBesideProducers runs statements that may have to wait for producers' locks.
func (a *Admin) runBesideProducers(ctx context.Context, statements ...pg.Statement) error {
	patience := pg.Exec(fmt.Sprintf(`SET LOCAL lock_timeout = %d`, producerPatience.Milliseconds()))
	err := a.db.Run(ctx, append([]pg.Statement{patience}, statements...)...)
	if pg.Code(err) == pgerrcode.LockNotAvailable {
		return fmt.Errorf("%w after %v; `inorder doctor` lists old transactions", ErrProducerOpen, producerPatience)
	}
	return err
}

// collect returns the statement with its rows appended to list, field by field.
func collect[T any](list *[]T, statement pg.Statement) pg.Statement {
	*list = []T{} // JSON has it as [], not null.
	return statement.Each(func(rows pgx.Rows) error {
		item, err := pgx.RowToStructByPos[T](rows)
		*list = append(*list, item)
		return err
	})
}

// match adds a condition to a query, unless value is empty. A query that has
// only the conditions that apply can be served by a key.
func match(s *pg.Statement, column, value string) {
	if value != "" {
		s.Args = append(s.Args, value)
		s.SQL += fmt.Sprintf(` AND %s = $%d::text`, column, len(s.Args))
	}
}

// limit ends a query with its order and, if most is positive, that limit.
func limit(s *pg.Statement, order string, most int) {
	s.Args = append(s.Args, max(most, 0))
	s.SQL += fmt.Sprintf(` ORDER BY %s LIMIT nullif($%d::bigint, 0)`, order, len(s.Args))
}

// column returns one field of each item, for unnest to zip up again.
func column[Item, Field any](items []Item, field func(Item) Field) []Field {
	fields := make([]Field, len(items))
	for i, item := range items {
		fields[i] = field(item)
	}
	return fields
}
