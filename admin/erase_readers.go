package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/shell"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// For the consumers that take an aggregate's events, an erasure covers only the versions that its database
// has met. One that another database has published, and that is still in the topic, would be stored whole
// if it were parked afterwards. So an erasure first waits for those that could have such a version coming.

// awaitReadersOf waits for the consumers of an aggregate. For one of this database's own, [store.FirstUnread]
// knows exactly what is unread, except by a consumer with no handler that names the aggregate type.
func (a *Admin) awaitReadersOf(ctx context.Context, aggregate outbox.Aggregate, e Erasure) error {
	var next int64
	if err := a.db.Run(ctx, store.NextVersion(aggregate, &next)); err != nil {
		return err
	}
	own := next > 1
	return a.awaitReaders(ctx, e, func(t ConsumerType) bool {
		return t.AggregateType == "" && t.EventType != replyType || t.AggregateType == aggregate.Type && (!own || t.State != "handled")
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

// awaitReaders waits until each consumer that is owed a wanted type has read all that its topics have now.
func (a *Admin) awaitReaders(ctx context.Context, e Erasure, wanted func(ConsumerType) bool) error {
	if e.Unread {
		return nil
	}
	consumers, err := a.Consumers(ctx)
	if err != nil {
		return err
	}
	for _, c := range consumers {
		owed, err := a.owedTypes(ctx, c)
		if err == nil && slices.ContainsFunc(owed, wanted) {
			err = a.awaitReader(ctx, c.Name, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// owedTypes returns those that a consumer handles and, with no state, those that it is parking for want of a handler.
func (a *Admin) owedTypes(ctx context.Context, c Consumer) ([]ConsumerType, error) {
	types := slices.DeleteFunc(slices.Clone(c.Types), func(t ConsumerType) bool { return t.State != "handled" })
	unhandled := map[store.EventType]bool{}
	for _, r := range c.Topics {
		if err := a.db.Run(ctx, store.UnhandledTypes(c.Name, r.Topic, unhandled)); err != nil {
			return nil, err
		}
	}
	for t, owed := range unhandled {
		if owed {
			types = append(types, ConsumerType{AggregateType: t.Aggregate, EventType: t.Event})
		}
	}
	return types, nil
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
				return fmt.Errorf("%w: %s; %s; or pass --unread, and %s", ErrUnread, found[0].What, found[0].Do, UnreadPrice)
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

// refuseUnread offers a way out besides waiting, which cannot help once a rollback has dropped the type's topic.
func (a *Admin) refuseUnread(u store.Unread) error {
	ignore := shell.Command(a.db.Schema, append([]string{"consumers", "ignore"}, shell.Operands(u.Consumer, u.Type)...)...)
	return fmt.Errorf("%w: %s has not had version %d of %q; let it catch up, with the handler; or run `%s`, and it never applies "+
		"the unread events, even if the handler returns; or pass --unread, and %s",
		ErrUnread, u.Consumer, u.Version, u.Aggregate, ignore, UnreadPrice)
}
