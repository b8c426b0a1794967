package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// For the consumers that take an aggregate's events, an erasure covers only the versions that its database
// has met. One that another database has published, and that is still in the topic, would be stored whole
// if it were parked afterwards. So an erasure first waits for those that could have such a version coming.

// awaitReadersOf waits for the consumers of an aggregate. For one of this database's own, [store.FirstUnread]
// knows exactly what is unread, except by a handler that names no aggregate type.
func (a *Admin) awaitReadersOf(ctx context.Context, aggregate outbox.Aggregate, e Erasure) error {
	var next int64
	if err := a.db.Run(ctx, store.NextVersion(aggregate, &next)); err != nil {
		return err
	}
	own := next > 1
	return a.awaitReaders(ctx, e, func(t ConsumerType) bool {
		return t.AggregateType == "" && t.EventType != replyType || t.AggregateType == aggregate.Type && !own
	})
}

// awaitSagaReaders waits for replies in a saga's own database, and for commands in any other.
func (a *Admin) awaitSagaReaders(ctx context.Context, own bool, e Erasure) error {
	return a.awaitReaders(ctx, e, func(t ConsumerType) bool {
		if own {
			return t.AggregateType == "" && t.EventType == replyType
		}
		return strings.HasSuffix(t.AggregateType, commandsSuffix)
	})
}

// awaitReaders waits until each consumer that handles a wanted type, or is parking
// events for want of a handler, has read all that its topics have now.
func (a *Admin) awaitReaders(ctx context.Context, e Erasure, wanted func(ConsumerType) bool) error {
	if e.Unread {
		return nil
	}
	consumers, err := a.Consumers(ctx)
	for _, c := range consumers {
		handles := slices.ContainsFunc(c.Types, func(t ConsumerType) bool { return t.State == "handled" && wanted(t) })
		if err == nil && (handles || c.Unhandled > 0) {
			err = a.awaitReader(ctx, c.Name, e)
		}
	}
	return err
}

// awaitReader refuses once the consumer is away, stalled or behind, which bounds the wait
// to about [store.BehindAfter]. A subscriber without positions can only be seen to be alive.
func (a *Admin) awaitReader(ctx context.Context, name string, e Erasure) error {
	reader, err := a.watchReader(ctx, name)
	if err != nil {
		return err
	}
	for {
		caughtUp, err := reader.caughtUp(ctx)
		if err != nil {
			return err
		}
		c, err := a.Consumer(ctx, name)
		if err != nil {
			return err
		}
		for _, r := range c.Topics {
			if found := a.checkReading(c, r); len(found) > 0 {
				return fmt.Errorf("%w: %s; wait for it, or pass --unread, and what it has not read is not erased", ErrUnread, found[0].What)
			}
		}
		unread := slices.IndexFunc(c.Topics, func(r Reading) bool { return r.Positioned && !caughtUp[r.Topic] })
		if unread < 0 {
			return nil
		}
		e.report("waiting for consumer " + name + " to read topic " + c.Topics[unread].Topic)
		if !retry.Sleep(ctx, positionsPoll) {
			return ctx.Err()
		}
	}
}
