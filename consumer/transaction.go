package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/outbox"
)

// transaction is what one batch's transaction knows, and has decided.
type transaction struct {
	*Consumer
	// Each aggregate has a cursor, its share of the batch, and what it has parked of that.
	cursors []store.ConsumerCursor
	shares  [][]*delivery
	parked  []map[store.EventKey]cursor.Parking

	registration *store.Registration
	// owed is set if the batch has no handler here.
	owed map[store.EventType]bool
	// erased has the events that only move their cursors, whatever Kafka still has of them.
	erased map[*outbox.Event]bool

	writes []pg.Statement
	events []outbox.Event
	// changed means that there is something to commit.
	changed bool
}

// transact decides in one transaction what becomes of a sorted batch of one route:
// each event is applied, passed over, parked or found a duplicate.
func (c *Consumer) transact(in scope, batch []*delivery) error {
	if batch[0].route == notEvent {
		return c.transactForeign(in, batch[0])
	}
	t, asked := c.newTransaction(batch), time.Now()
	tx, err := in.pool.Begin(in.stop, c.db.Batch(t.lock()...))
	if err != nil {
		return err
	}
	defer tx.End(in.working)
	if err := tx.Send(in.working, c.db.Batch(t.read()...)); err != nil {
		return err
	}
	for i := range t.cursors {
		if err := t.decide(i); err != nil {
			return err
		}
	}
	if !t.changed {
		err = tx.Discard(in.working)
	} else if err = tx.Send(in.working, c.db.Batch(t.writes...)); err == nil {
		// The writes went first, so that no way of ending the transaction commits a wrong cursor.
		var handle func(context.Context, pgx.Tx) error
		if len(t.events) > 0 {
			handle = func(ctx context.Context, tx pgx.Tx) error { return batch[0].route.handle(ctx, tx, t.events) }
		}
		err = c.callAndCommit(in, tx, time.Since(asked), handle)
	}
	if errors.Is(err, usertx.ErrEnded) {
		tx.End(in.working)
		return errors.Join(err, c.setAsideEnded(in, batch, err))
	}
	if err == nil {
		c.note(in.working, batch)
	}
	return err
}

// setAsideEnded keeps the events for an operator. If their cursors were committed, a retry takes them for duplicates.
func (c *Consumer) setAsideEnded(in scope, batch []*delivery, cause error) error {
	var statements []pg.Statement
	for _, d := range batch {
		if d.judgement == cursor.Apply {
			statements = append(statements, store.SetAside(c.config.Name, d.Topic, d.Event.Message(), pg.ErrorText(cause)))
		}
	}
	in.stop = in.working // A stop must not keep this from being stored.
	return c.commit(in, statements...)
}

// callAndCommit calls handle, unless it is nil, and commits. A deadline that middleware
// has set is put off by the time waited, which was not the handler's.
func (c *Consumer) callAndCommit(in scope, tx *usertx.Tx, waited time.Duration, handle func(context.Context, pgx.Tx) error) error {
	if handle == nil {
		return tx.Commit(in.working, nil)
	}
	if deadline, ok := in.call.Deadline(); ok && in.call != in.working {
		call, cancel := context.WithDeadline(valuesOf{in.working, in.call}, deadline.Add(waited))
		defer cancel()
		in.call = call
	}
	if err := tx.Call(in.call, c.config.Timeout, handle); err != nil {
		return err
	}
	return tx.Commit(in.working, nil)
}

// valuesOf is a context with the values of another as well.
type valuesOf struct {
	context.Context
	other context.Context
}

func (v valuesOf) Value(key any) any {
	if value := v.Context.Value(key); value != nil {
		return value
	}
	return v.other.Value(key)
}

func (c *Consumer) newTransaction(batch []*delivery) *transaction {
	t := &transaction{Consumer: c, registration: c.registration.Load()}
	for len(batch) > 0 {
		aggregate := batch[0].Event.Aggregate
		n := slices.IndexFunc(batch, func(d *delivery) bool { return d.Event.Aggregate != aggregate })
		if n < 0 {
			n = len(batch)
		}
		next := store.ConsumerCursor{Aggregate: aggregate}
		for _, d := range batch[:n] {
			next.Hoped.Move(&d.Event)
		}
		next.Hoped.Outbox = batch[0].Event.Outbox
		t.cursors, t.shares, batch = append(t.cursors, next), append(t.shares, batch[:n]), batch[n:]
	}
	return t
}

// lock returns the statements that begin the transaction.
func (t *transaction) lock() []pg.Statement {
	statements := append(store.LockCursors(t.db.Schema, t.config.Name, t.cursors), t.findErased()...)
	if t.shares[0][0].route != noHandler {
		return statements
	}
	// What is owed is read here, and not remembered: a replica with the handler may have started just now.
	t.owed = map[store.EventType]bool{}
	for _, d := range slices.Concat(t.shares...) {
		t.owed[typeOf(&d.Event)] = true
	}
	return append(statements, store.FindOwed(t.config.Name, t.owed))
}

// findErased returns no statement for events that are newer than every erasure, as live ones are.
func (t *transaction) findErased() []pg.Statement {
	var old []*store.Parkable
	for _, share := range t.shares {
		for _, d := range share {
			if !d.Event.CreatedAt.After(t.registration.NewestErased) {
				old = append(old, &d.Parkable)
			}
		}
	}
	if old == nil {
		return nil
	}
	t.erased = map[*outbox.Event]bool{}
	return []pg.Statement{store.FindErased(t.config.Name, old, t.erased)}
}

// read returns the statements for what the locked cursors show to be needed. Usually there are none.
func (t *transaction) read() (statements []pg.Statement) {
	t.parked = make([]map[store.EventKey]cursor.Parking, len(t.cursors))
	start, reread := t.startOf(t.registration), false
	for i, share := range t.shares {
		c := &t.cursors[i]
		for j, d := range share {
			reread = reread || start.NeedsRereading(cursor.Arrival{Event: &d.Event, Handled: t.owed == nil}, j == 0 && c.Was.Next == 0, c.StartAt)
		}
		// A cursor does not know of shelved events.
		if c.HasParked = c.HasParked || slices.ContainsFunc(share, func(d *delivery) bool { return d.claimed }); !c.HasParked {
			continue
		}
		versions := make([]int64, len(share))
		for j, d := range share {
			versions[j] = d.Event.Version
		}
		t.parked[i] = map[store.EventKey]cursor.Parking{}
		statements = append(statements, store.FindParked(t.config.Name, c.Aggregate, versions, t.parked[i]))
	}
	if reread {
		t.registration = new(store.Registration)
		statements = append(statements, store.ReadRegistration(t.config.Name, t.registration))
	}
	return statements
}

var errStale = errors.New("the consumer has been reset, or its database wound back, since the event was read")

// decide judges the share of one aggregate in turn.
func (t *transaction) decide(i int) error {
	c, share := &t.cursors[i], t.shares[i]
	at, start, asHoped := c.Was, t.startOf(t.registration), true
	var unpark []store.EventKey
	for _, d := range share {
		if d.positions != nil && d.positions.Epoch != t.registration.Epoch {
			return errStale
		}
		key := store.EventKey{Version: d.Event.Version, ID: d.Event.ID}
		parking, kept := t.parked[i][key], !t.erased[&d.Event]
		d.outcome = outcome{hasParked: c.HasParked}
		d.judgement, d.cause = at.Take(cursor.Arrival{
			Event: &d.Event, Parking: parking, Claimed: d.claimed, Live: d.live != nil,
			Handled: kept && t.owed == nil, Owed: kept && t.owed[typeOf(&d.Event)], Failed: kept && d.failure != nil,
		}, start)

		switch d.judgement {
		case cursor.Apply:
			t.events = append(t.events, d.shownEvent())
		case cursor.Park:
			t.park(d, parking.Attempts)
		case cursor.Pass, cursor.Drop, cursor.Leave:
		}
		if parking.Parked && d.judgement != cursor.Park && d.judgement != cursor.Leave {
			unpark = append(unpark, key)
		}
		asHoped = asHoped && (d.judgement == cursor.Apply || d.judgement == cursor.Pass)
		t.changed = t.changed || d.judgement != cursor.Drop && d.judgement != cursor.Leave || len(unpark) > 0
	}
	if !asHoped || c.HasParked {
		t.writes = append(t.writes, store.MoveCursor(t.config.Name, c, at, unpark, &share[0].woke))
	}
	if at.First != c.Was.First || at.Outbox != c.Was.Outbox || at.Uncompared != c.Was.Uncompared ||
		c.Was.Next == 0 && start.Excludes(&share[0].Event) {
		t.writes = append(t.writes, store.SetCursorOrigin(t.config.Name, c.Aggregate, at, start.At))
	}
	return nil
}

func (t *transaction) park(d *delivery, attempts int) {
	var lastError string
	if d.cause == Failed {
		attempts++
		d.attempts, d.retryIn = attempts, retry.Delay(attempts, t.config.RetryDelay, t.config.MaxRetryDelay)
		lastError = pg.ErrorText(d.failure)
	}
	t.writes = append(t.writes, store.Park(t.config.Name, &d.Parkable, d.cause, attempts, lastError, d.retryIn))
}

// transactForeign is [Consumer.transact] for a record that is not an event.
func (c *Consumer) transactForeign(in scope, d *delivery) error {
	if d.failure != nil {
		reason := pg.ErrorText(d.failure)
		err := c.commit(in, store.SetAside(c.config.Name, d.Topic, d.live, reason))
		if err == nil {
			c.log.Warn("record set aside", "topic", d.Topic, "reason", reason)
		}
		return err
	}
	asked := time.Now()
	tx, err := in.pool.Begin(in.stop, nil)
	if err != nil {
		return err
	}
	defer tx.End(in.working)
	msg := d.shown.CopyWithContext() // The handler may outlive this call.
	return c.callAndCommit(in, tx, time.Since(asked), func(ctx context.Context, tx pgx.Tx) error { return c.foreign(ctx, tx, msg) })
}
