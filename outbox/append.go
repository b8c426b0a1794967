package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/lockorder"
	"github.com/inorder/inorder/internal/pg"
)

// Errors of an append. Like any failed statement, one that the database
// reports aborts the transaction.
var (
	// ErrInvalid means that a field was refused. The error's text names it.
	ErrInvalid = errors.New("invalid event")
	// ErrVersionConflict means that the given version is already taken.
	ErrVersionConflict = errors.New("version conflict")
	// ErrIDConflict means that the given id belongs to a different event.
	ErrIDConflict = errors.New("event id conflict")
)

// Outbox appends events. The zero value is ready to use.
type Outbox struct {
	// Schema holds inorder's tables. The default is "inorder", or in a transaction
	// of a Service, that Service's.
	Schema string
	// MaxEventBytes limits payload and headers together. The default, 1,000,000,
	// fits Kafka's default limit. Raise the topic's limit before this one.
	MaxEventBytes int
	// Notify makes a commit wake idle relays that listen, in any process. Only one
	// transaction in each 20 ms pays for a notification.
	Notify bool
}

// Append is [Outbox.Append] on the zero Outbox.
func Append(ctx context.Context, tx pgx.Tx, event Event) (version int64, err error) {
	return Outbox{}.Append(ctx, tx, event)
}

// Append adds an event to tx and returns its version. The event is published
// if, and only if, tx commits. Until then, other transactions that append the
// same version of the aggregate wait.
func (o Outbox) Append(ctx context.Context, tx pgx.Tx, event Event) (version int64, err error) {
	o = o.in(tx)
	sql, args, err := o.statement(o.Traced(ctx, event))
	if err != nil {
		return 0, err
	}
	err = tx.QueryRow(ctx, sql, args...).Scan(&version)
	return version, o.explain(err)
}

// AppendAll adds events to tx in one round trip, and returns their versions.
// Events of one aggregate are numbered in the order given. Two such calls cannot
// deadlock, however each orders its aggregates.
func (o Outbox) AppendAll(ctx context.Context, tx pgx.Tx, events ...Event) ([]int64, error) {
	o = o.in(tx)
	order := make([]int, len(events))
	for i := range order {
		order[i] = i
	}
	lockorder.Sort(order, func(i int) lockorder.Key {
		return lockorder.Key{Type: events[i].Aggregate.Type, ID: events[i].Aggregate.ID, Version: events[i].Version}
	})

	var batch pgx.Batch
	versions := make([]int64, len(events))
	for _, i := range order {
		if err := o.Queue(&batch, o.Traced(ctx, events[i]), &versions[i]); err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
	}
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		if failed := slices.IndexFunc(order, func(i int) bool { return versions[i] == 0 }); failed >= 0 && pg.Code(err) != "" {
			err = fmt.Errorf("events[%d]: %w", order[failed], err)
		}
		return nil, pg.Schema(o.Schema).Explain(err)
	}
	return versions, nil
}

// Queue adds an append to batch, so that it shares a round trip, and the
// transaction, with the batch's other statements. Closing the batch's results
// returns the append's error and, unless version is nil, sets *version.
// To carry a trace, pass the event through [Outbox.Traced] first.
func (o Outbox) Queue(batch *pgx.Batch, event Event, version *int64) error {
	sql, args, err := o.statement(event)
	if err != nil {
		return err
	}
	batch.Queue(sql, args...).QueryRow(func(row pgx.Row) error {
		return o.explain(row.Scan(cmp.Or(version, new(int64))))
	})
	return nil
}

// Zero values travel as NULL, which is how the SQL function spells "default".
const appendSQL = `SELECT inorder.append($1::text, $2::text, $3::text, $4::bytea,
	nullif($5::bigint, 0), nullif($6::text, '')::jsonb, nullif($7::text, ''), nullif($8::bigint, 0))`

// statement checks only what could not reach the SQL function intact, or would
// cost too much on the way. Every other rule lives there.
func (o Outbox) statement(e Event) (sql string, args []any, err error) {
	schema := pg.Schema(o.Schema)
	if err := schema.Validate(); err != nil {
		return "", nil, fmt.Errorf("outbox: Schema: %w", err)
	}
	size := len(e.Payload)
	for name, value := range e.Headers {
		size += len(name) + len(value)
	}
	if limit := cmp.Or(o.MaxEventBytes, defaultMaxEventBytes); limit < 0 {
		return "", nil, fmt.Errorf("outbox: MaxEventBytes is %d; it cannot be negative", limit)
	} else if size > limit {
		return "", nil, fmt.Errorf("%w: payload and headers are %d bytes; the limit is %d", ErrInvalid, size, limit)
	}
	for _, field := range [...]struct{ name, value string }{
		{"aggregate_type", e.Aggregate.Type}, {"aggregate_id", e.Aggregate.ID}, {"event_type", e.Type}, {"event_id", e.ID},
	} {
		if len(field.value) > defaultMaxEventBytes {
			return "", nil, fmt.Errorf("%w: %s is %d bytes long", ErrInvalid, field.name, len(field.value))
		}
		if !pg.IsText(field.value) {
			return "", nil, fmt.Errorf("%w: %s must be UTF-8 without NUL", ErrInvalid, field.name)
		}
	}
	for name, value := range e.Headers {
		if !pg.IsText(name) || !pg.IsText(value) {
			return "", nil, fmt.Errorf("%w: headers: %.60q and its value must be UTF-8 without NUL", ErrInvalid, name)
		}
	}
	var headers []byte
	if len(e.Headers) > 0 {
		if headers, err = json.Marshal(e.Headers); err != nil {
			return "", nil, fmt.Errorf("%w: headers: %w", ErrInvalid, err)
		}
	}
	if sql = appendSQL; o.Notify {
		sql += ` FROM inorder.notify()`
	}
	return schema.SQL(sql), []any{
		e.Aggregate.Type, e.Aggregate.ID, e.Type, e.Payload, e.Version, string(headers), e.ID, o.MaxEventBytes,
	}, nil
}

// refusals maps the constraint names that the SQL function raises.
var refusals = map[string]error{
	"inorder_valid_event": ErrInvalid,
	"inorder_version":     ErrVersionConflict,
	"inorder_event_id":    ErrIDConflict,
}

func (o Outbox) explain(err error) error {
	if raised, ok := errors.AsType[*pgconn.PgError](err); ok && refusals[raised.ConstraintName] != nil {
		return fmt.Errorf("%w: %w", refusals[raised.ConstraintName], err)
	}
	return pg.Schema(o.Schema).Explain(err)
}
