package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/outbox"
)

// ErrParked marks an error of [Consumer.Apply] after which the event is safe: a
// handler failed, and its event is parked.
var ErrParked = errors.New("event is parked")

// Apply applies one event without a router, by the same rule, and then the
// parked events of its aggregate whose turn has come. It returns nil for a
// duplicate, and for an event that it parks for any cause but a failure.
//
// If a handler fails, its event is parked and the error is also an [ErrParked].
// Applying any event of that aggregate tries it again. After any other error the
// event may not have been stored: keep it, and call Apply again.
func (c *Consumer) Apply(ctx context.Context, event outbox.Event) error {
	event, err := eventOf(event.Message())
	if err != nil {
		return err
	}
	if c.registration.Load() == nil || time.Since(*c.registeredAt.Load()) > store.ReportEvery {
		if err = c.check(ctx); err == nil {
			_, err = c.register(ctx, c.direct)
		}
		if err != nil {
			return fmt.Errorf("consumer %s: %w", c.config.Name, err)
		}
	}
	for next, given := []*delivery{c.newDelivery(store.Parkable{Event: event})}, true; len(next) > 0; given = false {
		for _, d := range next {
			if err := c.applyAlone(ctx, d); err != nil {
				return fmt.Errorf("apply version %d of %s: %w", d.Event.Version, d.Event.Aggregate, err)
			}
		}
		if !slices.ContainsFunc(next, func(d *delivery) bool { return d.hasParked }) ||
			!given && slices.ContainsFunc(next, func(d *delivery) bool { return d.cause == Unhandled }) {
			break
		}
		var run []store.Parkable
		if err := c.direct.Run(ctx, store.ClaimRun(c.config.Name, event.Aggregate, c.config.MaxBatch, maxBatchBytes, &run)); err != nil {
			return fmt.Errorf("read parked events of %s: %w", event.Aggregate, err)
		}
		next = c.claimed(run)
	}
	return nil
}

func (c *Consumer) applyAlone(ctx context.Context, d *delivery) error {
	in := scope{pool: c.direct, stop: ctx, working: ctx, call: ctx}
	if c.apply(in, []*delivery{d}); d.done {
		return nil
	}
	if blame := usertx.BlameOf(d.err); blame == usertx.NotCode || blame == usertx.Unclear || ctx.Err() != nil {
		return d.err
	}
	d.failure = d.err
	if c.apply(in, []*delivery{d}); !d.done {
		return errors.Join(d.failure, d.err)
	}
	return fmt.Errorf("%w: %w", ErrParked, d.failure)
}

// scope is what a transaction runs within.
type scope struct {
	pool *usertx.Pool
	// No transaction begins once stop has ended, and none outlasts working.
	// The handler's context derives from call.
	stop, working, call context.Context
}

// errApart sends deliveries back to the queue, to be applied key by key.
var errApart = errors.New("the batch is to be taken apart")

// apply stores a sorted batch of one route, and halves one that fails until the
// event at fault is alone. Each delivery ends done or with an error.
func (c *Consumer) apply(in scope, batch []*delivery) {
	batch, err := c.transactOrShelve(in, batch)
	if errors.Is(err, ErrBusy) && slices.ContainsFunc(batch, func(d *delivery) bool { return d.key != batch[0].key }) {
		err = errApart
	}
	if len(batch) > 1 {
		switch usertx.BlameOf(err) {
		case usertx.Code:
			c.apply(in, batch[:len(batch)/2])
			c.apply(in, batch[len(batch)/2:])
			return
		case usertx.Deadline: // Halving would take too long, so they are tried one by one.
			err = usertx.Blamed(usertx.Unclear, err)
		case usertx.NotCode, usertx.Unclear:
		}
	}
	for _, d := range batch {
		if d.done, d.err = err == nil, err; err != nil {
			d.outcome = outcome{err: err}
		}
	}
}

// A retry that hangs keeps its cursor locked until the deadline, again and again,
// and the aggregate's later events must not hold their partition meanwhile. So
// they are shelved: parked unjudged, without the lock.

// shelveFirstFor is how long after a shelving new arrivals are checked before they
// wait for a lock, so that a busy aggregate does not cost a wait for each event.
const shelveFirstFor = time.Second

// transactOrShelve is [Consumer.transact] for those deliveries that it does not shelve, which it returns.
func (c *Consumer) transactOrShelve(in scope, batch []*delivery) ([]*delivery, error) {
	began := time.Now()
	if last := c.shelvedAt.Load(); last != nil && began.Sub(*last) < shelveFirstFor && !batch[0].isUrgent() {
		batch = c.shelve(in, batch)
	}
	for len(batch) > 0 {
		err := c.transact(in, batch)
		if usertx.BlameOf(err) != usertx.NotCode || !usertx.IsLockTimeout(err) || time.Since(began) > in.pool.Patience {
			return batch, err
		}
		rest := c.shelve(in, batch)
		if len(rest) < len(batch) {
			c.shelvedAt.Store(new(time.Now()))
		}
		batch = rest
	}
	return nil, nil
}

// shelve stores the deliveries whose aggregate is held by a failed event, and returns
// the others. After an error it returns all, for the next transaction to meet its cause.
func (c *Consumer) shelve(in scope, batch []*delivery) (rest []*delivery) {
	shelved := make([]bool, len(batch))
	statements := []pg.Statement{pg.Exec(pg.PinPlans)}
	for i, d := range batch {
		// With no router, nothing would come back for the row.
		if (d.Topic != "" || d.paged) && d.route != notEvent && d.failure == nil {
			statements = append(statements, store.Shelve(c.config.Name, &d.Parkable, &shelved[i]))
		}
	}
	if len(statements) == 1 || c.commit(in, statements...) != nil {
		return batch
	}
	for i, d := range batch {
		if shelved[i] {
			d.outcome = outcome{done: true, cause: Gap}
		} else {
			rest = append(rest, d)
		}
	}
	return rest
}

// commit runs statements in a transaction that an ack may follow.
func (c *Consumer) commit(in scope, statements ...pg.Statement) error {
	tx, err := in.pool.Begin(in.stop, c.db.Batch(statements...))
	if err != nil {
		return err
	}
	defer tx.End(in.working)
	return tx.Commit(in.working, nil)
}
