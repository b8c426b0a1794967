package admin

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

// accept gives up versions that no repair can bring, by setting the consumer's cursor c to another.
// It records them as [Accepted] if it did, and otherwise under their verdict.
func (v *verifier) accept(ctx context.Context, verdict Verdict, versions store.Versions, c *store.Consumed, to store.Consumed) error {
	if _, doubted := v.doubts[v.policy.Topics.Topic(c.Type)]; doubted { // Events on their way would be passed too.
		return v.withhold(ctx, verdict, versions, c, to)
	}
	var moved bool
	err := v.giveUp(ctx, verdict, versions, *c, store.AcceptCursor(v.Consumer, *c, to, &moved), &moved)
	if moved {
		*c = to
	}
	return err
}

// acceptUncompared has the consumer forget its uncompared version, or else lists it.
func (v *verifier) acceptUncompared(ctx context.Context, p store.Published, c store.Consumed) error {
	if c.Uncompared == 0 {
		return nil
	}
	var forgotten bool
	return v.giveUp(ctx, Uncompared, unlessSeeded(p, c.Uncompared), c, store.ForgetUncompared(v.Consumer, c, &forgotten), &forgotten)
}

// giveUp runs a statement that sets *done, if the versions are within what was consented to, and records them.
func (v *verifier) giveUp(ctx context.Context, verdict Verdict, versions store.Versions, c store.Consumed, statement pg.Statement, done *bool) error {
	var n int64
	for _, in := range versions {
		n += in.Through - in.From + 1
	}
	// A cursor that follows another producer is not this one's to change.
	if n > 0 && v.result.Versions[Accepted]+n <= v.Accept && !differ(c.Outbox, v.policy.Outbox) {
		repair := store.Repair{Consumer: v.Consumer, Aggregate: c.Aggregate}
		err := v.change(ctx, func(tx store.Tx) error {
			if err := tx.Run(ctx, repair.Lock(), statement); err != nil || !*done {
				return err
			}
			detail := fmt.Sprintf("consumer %s, %s, versions %d to %d", v.Consumer, verdict, versions[0].From, versions[len(versions)-1].Through)
			return tx.Run(ctx, repair.Wake(), store.Audit(v.consumer.entry("accept versions", c.String(), detail, v.Note)))
		})
		if err != nil {
			return err
		}
	}
	if *done {
		verdict = Accepted
	}
	v.record(verdict, c.Aggregate, versions)
	return nil
}

// withhold is [verifier.accept] without consent.
func (v *verifier) withhold(_ context.Context, verdict Verdict, versions store.Versions, c *store.Consumed, _ store.Consumed) error {
	v.record(verdict, c.Aggregate, versions)
	return nil
}

// acceptDiverged has the consumer go on from the producer's history, after the last version that both have.
func (v *verifier) acceptDiverged(ctx context.Context, p store.Published, c *store.Consumed, h store.History) error {
	to := *c
	if to.LastID = h.ProbeID; p.Next <= c.Next {
		to.Next, to.LastID, to.First = p.Next, p.LastID, min(c.First, p.Next)
	}
	return v.accept(ctx, Diverged, store.Between(c.Next-1, c.Next-1), c, to)
}

// passSwept takes the swept versions that lie before all the kept ones, which are still to be applied. It returns them, and the cursor past them.
func passSwept(p store.Published, c store.Consumed, swept *store.Versions, kept ...store.Versions) (store.Versions, store.Consumed) {
	end := p.Next
	for _, versions := range kept {
		if len(versions) > 0 {
			end = min(end, versions[0].From)
		}
	}
	first, to := swept.Take(store.Between(1, end-1)), c
	if to.Next, to.LastID = end, ""; end == p.Next {
		to.LastID = p.LastID
	}
	return first, to
}

// change runs a transaction on the consumer as the verification found it.
func (v *verifier) change(ctx context.Context, do func(store.Tx) error) error {
	return store.InTx(ctx, v.consumer.db, func(tx store.Tx) error {
		var now store.Registration
		if err := tx.Run(ctx, store.HoldRegistration(v.consumer.db.Schema, v.Consumer, &now)...); err != nil {
			return err
		}
		if now.Epoch != v.epoch.Epoch {
			return errStartedOver
		}
		return do(tx)
	})
}
