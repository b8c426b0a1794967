package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
)

// ErrRunning means that a live replica would undo the change at once.
var ErrRunning = errors.New("a replica is running")

// changeConsumer runs change between the consumer's transactions, and gives it the consumer as it then is.
func (a *Admin) changeConsumer(ctx context.Context, name string, change func(store.Tx, Consumer) error) error {
	if err := a.checkSchema(ctx); err != nil {
		return err
	}
	return store.InUnpinnedTx(ctx, a.db, func(tx store.Tx) error {
		if err := tx.Run(ctx, store.LockConsumer(a.db.Schema, name)); err != nil {
			return err
		}
		c, err := readConsumer(ctx, tx, name)
		if err != nil {
			return err
		}
		return change(tx, c)
	})
}

// Reset says how a consumer begins again. The zero value starts from the oldest record, and clears nothing.
type Reset struct {
	// From, if set, passes over the events that were created before it.
	From time.Time
	// Truncate names tables to empty, as SQL would.
	Truncate []string
	// Clear, if set, removes the consumer's other effects. If it fails, nothing is reset.
	Clear func(context.Context, pgx.Tx) error
	// Note goes into the audit log.
	Note string
}

// clockSlack allows for a caller's "now" being ahead of the producers'.
const clockSlack = time.Minute

// ResetConsumer makes a consumer forget what it has applied and parked, so that
// it applies every event again. Its tables are cleared in the same transaction.
//
// Replicas may keep running. The reset waits for their open transactions, and
// they then start over by themselves. What the topic no longer has
// shows as a [Loss], for [Admin.Verify] to repair.
func (a *Admin) ResetConsumer(ctx context.Context, name string, r Reset) error {
	if time.Until(r.From) > clockSlack {
		return fmt.Errorf("cannot start from %s, which is in the future: every event until then would be passed over", r.From.Format(time.RFC3339))
	}
	detail := "from the oldest record"
	if !r.From.IsZero() {
		detail = "from " + r.From.UTC().Format(time.RFC3339)
	}
	if len(r.Truncate) > 0 {
		detail += ", truncating " + strings.Join(r.Truncate, ", ")
	}
	return a.changeConsumer(ctx, name, func(tx store.Tx, _ Consumer) error {
		if err := tx.Truncate(ctx, r.Truncate); err != nil {
			return err
		}
		err := tx.Run(ctx, append(store.ResetConsumer(name, r.From), store.Audit(a.entry("reset consumer", name, detail, r.Note)))...)
		if err != nil || r.Clear == nil {
			return err
		}
		// Under a savepoint, Clear cannot end the transaction.
		return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return r.Clear(ctx, tx) })
	})
}

// DeleteConsumer forgets a retired consumer: its cursors, positions, parked events
// and set-aside records. Started again, it would apply every event again. While
// a replica is alive, DeleteConsumer returns [ErrRunning].
func (a *Admin) DeleteConsumer(ctx context.Context, name, note string) error {
	return a.changeConsumer(ctx, name, func(tx store.Tx, c Consumer) error {
		if i := slices.IndexFunc(c.Topics, func(r Reading) bool { return r.Replicas > 0 }); i >= 0 {
			return stillReads(name, c.Topics[i].Topic)
		}
		detail := count(c.Parked, "parked event") + " and " + count(c.SetAside, "set-aside record") + " discarded"
		return tx.Run(ctx, append(store.DeleteConsumer(name), store.Audit(a.entry("delete consumer", name, detail, note)))...)
	})
}

// DeleteReading forgets that a consumer reads a topic, and its positions there.
// While a replica reads it, DeleteReading returns [ErrRunning].
func (a *Admin) DeleteReading(ctx context.Context, name, topic, note string) error {
	return a.changeConsumer(ctx, name, func(tx store.Tx, c Consumer) error {
		switch i := slices.IndexFunc(c.Topics, func(r Reading) bool { return r.Topic == topic }); {
		case i < 0:
			return fmt.Errorf("consumer %s does not read topic %q", name, topic)
		case c.Topics[i].Replicas > 0:
			return stillReads(name, topic)
		}
		return tx.Run(ctx, append(store.DeleteConsumerTopic(name, topic), store.Audit(a.entry("delete reading", name, "topic "+topic, note)))...)
	})
}

func stillReads(name, topic string) error {
	return fmt.Errorf("%w: consumer %s still reads topic %s; stop it first", ErrRunning, name, topic)
}

// reportPatience is long enough for every live replica to have reported.
const reportPatience = store.ReportEvery * 5 / 2

// IgnoreType makes a consumer pass over the events of a type that it has no
// handler for, and returns how many of them it had parked. An empty event type
// stands for all of the aggregate type's. A handler that is deployed later takes
// the type back, for later events. If one is running, IgnoreType returns [ErrRunning].
func (a *Admin) IgnoreType(ctx context.Context, name, aggregateType, eventType, note string) (parked int64, err error) {
	if aggregateType == "" {
		return 0, errors.New("name the aggregate type to ignore")
	}
	types := strings.TrimSpace(aggregateType + " " + eventType)
	ignore := func(tx store.Tx, _ Consumer) error {
		var handled bool
		if err := tx.Run(ctx, store.IsHandled(name, aggregateType, eventType, reportPatience, &handled)); err != nil {
			return err
		}
		if handled {
			return fmt.Errorf("%w: consumer %s has a handler for %s; remove that first", ErrRunning, name, types)
		}
		return tx.Run(ctx, append(store.IgnoreType(name, aggregateType, eventType, &parked), store.Audit(a.entry("ignore type", name, types, note)))...)
	}
	err = a.changeConsumer(ctx, name, ignore)
	// The replica that had the handler may only just have stopped.
	if errors.Is(err, ErrRunning) && retry.Sleep(ctx, reportPatience) {
		err = a.changeConsumer(ctx, name, ignore)
	}
	return parked, err
}

// AcceptLosses does without the records that a consumer has missed, as
// [Admin.Consumer] listed them. If it has missed more since, AcceptLosses returns [ErrChanged].
func (a *Admin) AcceptLosses(ctx context.Context, name string, losses []Loss, note string) error {
	return a.clearLosses(ctx, name, losses, "accept loss", note)
}

func (a *Admin) clearLosses(ctx context.Context, name string, losses []Loss, action, note string) error {
	return a.changeConsumer(ctx, name, func(tx store.Tx, c Consumer) error {
		var statements []pg.Statement
		for _, l := range losses {
			if !slices.ContainsFunc(c.Losses, func(now Loss) bool {
				return now.Topic == l.Topic && now.Cause == l.Cause && now.Times == l.Times && now.At.Equal(l.At)
			}) {
				return ErrChanged
			}
			detail := fmt.Sprintf("topic %s, partitions %v, %s, %s", l.Topic, l.Partitions, l.Cause, count(l.Records, "record"))
			statements = append(statements, store.ClearLosses(name, l.Topic, l.Cause), store.Audit(a.entry(action, name, detail, note)))
		}
		return tx.Run(ctx, statements...)
	})
}
