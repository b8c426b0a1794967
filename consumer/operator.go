package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Page sizes.
const (
	defaultPage = 100
	maxPage     = 1000
)

var (
	// ErrNotFound means that there is nothing of the kind to repair.
	ErrNotFound = errors.New("not found")
	// ErrChanged means that what was listed is no longer so, and that nothing was done.
	ErrChanged = errors.New("things have changed since the listing, so nothing was done")
)

// Operator inspects and repairs the consumers of one database, whether or not
// they are running. Those that are notice a repair within about a second. Each
// repair leaves a row in the audit log, in its own transaction.
type Operator struct {
	Pool *pgxpool.Pool
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	// Actor and Note go into the audit log: who is at work, and why.
	Actor, Note string
}

// Parked is an event that has not taken effect.
type Parked struct {
	Consumer string
	Event    outbox.Event
	Topic    string
	Cause    Cause
	// Expected is the version whose turn it is.
	Expected  int64
	Attempts  int
	LastError string
	Since     time.Time
	// NextTry is zero while the event waits for another, or for an operator.
	NextTry time.Time
}

// SkipsThrough is the last version that [Operator.SkipListed] gives up on: of a
// gap, the last that is missing, and otherwise the event's own.
func (p Parked) SkipsThrough() int64 {
	if p.Cause == cursor.CauseGap && p.Expected < p.Event.Version {
		return p.Event.Version - 1
	}
	return p.Event.Version
}

// ParkedQuery selects a page of parked events. Zero fields select all.
type ParkedQuery struct {
	Consumer string
	// Aggregate needs Consumer.
	Aggregate outbox.Aggregate
	Cause     Cause
	// After is the last item of the page before.
	After Parked
	// Limit is 100 by default, and at most 1,000.
	Limit int
}

// SetAside is a record that is not an event.
type SetAside struct {
	ID       int64
	Consumer string
	Topic    string
	// Message has a nil payload for a null value.
	Message *message.Message
	Reason  string
	// Times counts identical records, redeliveries included.
	Times int64
	Since time.Time
}

// SetAsideQuery selects a page of set-aside records. Zero fields select all.
type SetAsideQuery struct {
	Consumer string
	// AfterID is the ID of the last item of the page before.
	AfterID int64
	// Limit is 100 by default, and at most 1,000.
	Limit int
}

// Count is how much one consumer holds: parked events by cause, and set-aside records.
type Count struct {
	Consumer                                         string
	Gap, Failed, Fork, Unhandled, Conflict, SetAside int64
	// Oldest is when the first of them was stored.
	Oldest time.Time
}

func (o Operator) inTx(ctx context.Context, work func(store.Tx) error) error {
	schema := pg.Schema(o.Schema)
	if err := schema.Validate(); err != nil {
		return err
	}
	return store.InTx(ctx, pg.DB{Pool: o.Pool, Schema: schema}, work)
}

func (o Operator) read(ctx context.Context, s pg.Statement) error {
	return o.inTx(ctx, func(tx store.Tx) error { return tx.Run(ctx, s) })
}

func pageSize(limit int) (int, error) {
	if limit < 0 || limit > maxPage {
		return 0, fmt.Errorf("limit is %d; it must be between 0 and %d", limit, maxPage)
	}
	return cmp.Or(limit, defaultPage), nil
}

// Counts returns a count for each consumer that holds anything, by name. It
// reads every parked row, though no payload.
func (o Operator) Counts(ctx context.Context) (counts []Count, err error) {
	err = o.read(ctx, pg.Collect(&counts, pgx.RowToStructByName, store.CountUnapplied()))
	return counts, err
}

// Parked returns a page of parked events, by consumer, aggregate and version.
func (o Operator) Parked(ctx context.Context, query ParkedQuery) (page []Parked, err error) {
	limit, err := pageSize(query.Limit)
	switch {
	case err != nil:
		return nil, err
	case query.Cause != "" && !slices.Contains(cursor.Causes(), query.Cause):
		return nil, fmt.Errorf("cause is %q; it must be one of %v", query.Cause, cursor.Causes())
	case query.Aggregate != outbox.Aggregate{} && query.Consumer == "":
		return nil, errors.New("selecting an aggregate needs a consumer")
	}
	err = o.read(ctx, store.ParkedPage(query.Consumer, query.Aggregate, query.Cause, store.ListedEvent(query.After), limit,
		func(p store.ListedEvent) { page = append(page, Parked(p)) }))
	return page, err
}

// SetAside returns a page of set-aside records, oldest first.
func (o Operator) SetAside(ctx context.Context, query SetAsideQuery) (page []SetAside, err error) {
	limit, err := pageSize(query.Limit)
	if err != nil {
		return nil, err
	}
	err = o.read(ctx, store.RecordPage(query.Consumer, query.AfterID, limit,
		func(r store.ListedRecord) { page = append(page, SetAside(r)) }))
	return page, err
}
