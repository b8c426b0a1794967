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
	"github.com/inorder/inorder/internal/store"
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
	// Progress, if set, is called as [Admin.Retry], [Admin.RetryParked] and [Admin.ResumeSagas] go on.
	Progress func(Progress)
}

// Progress is how far a repair of many items has got.
type Progress struct {
	// Verb says what has become of the items that are Done, as in "retried".
	Verb string
	// Total is 0 if it is not known.
	Done, Total int
}

// String returns it as in "retried 3 of 20".
func (p Progress) String() string {
	if p.Total == 0 {
		return fmt.Sprint(p.Verb, " ", p.Done)
	}
	return fmt.Sprint(p.Verb, " ", p.Done, " of ", p.Total)
}

// Admin inspects and repairs one schema. It is safe for concurrent use, and
// beside running relays and consumers.
type Admin struct {
	db       pg.DB
	actor    string
	sagas    *saga.Client
	backlog  backlogCache
	progress func(Progress)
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
	if config.Progress == nil {
		config.Progress = func(Progress) {}
	}
	return &Admin{db: pg.DB{Pool: pool, Schema: schema}, actor: config.Actor, sagas: sagas.As(config.Actor), progress: config.Progress}, nil
}

func (a *Admin) checkSchema(ctx context.Context) error {
	return migrations.Check(ctx, a.db.Pool, a.db.Schema.Name())
}

// producerPatience is longer than the second after which autovacuum gives way.
const producerPatience = 2 * time.Second

// besideProducers runs a transaction that may have to wait for producers' locks.
func (a *Admin) besideProducers(ctx context.Context, work func(store.Tx) error) error {
	err := store.InTx(ctx, a.db, func(tx store.Tx) error {
		if err := tx.Run(ctx, store.WaitForLocks(producerPatience)); err != nil {
			return err
		}
		return work(tx)
	})
	if pg.Code(err) == pgerrcode.LockNotAvailable {
		return fmt.Errorf("%w after %v; `inorder doctor` lists old and prepared transactions", ErrProducerOpen, producerPatience)
	}
	return err
}

// collect returns the statement with its rows appended to list, each column in the field of its name.
func collect[T any](list *[]T, statement pg.Statement) pg.Statement {
	*list = []T{} // JSON has it as [], not null.
	return pg.Collect(list, pgx.RowToStructByNameLax, statement)
}

// collectNames is collect for a statement that selects one text.
func collectNames(list *[]string, statement pg.Statement) pg.Statement {
	return pg.Collect(list, pgx.RowTo, statement)
}

// list returns the rows of a statement.
func list[T any](ctx context.Context, a *Admin, statement pg.Statement) (items []T, err error) {
	err = a.db.Run(ctx, collect(&items, statement))
	return items, err
}

// column returns one field of each item.
func column[Item, Field any](items []Item, field func(Item) Field) []Field {
	fields := make([]Field, len(items))
	for i, item := range items {
		fields[i] = field(item)
	}
	return fields
}
