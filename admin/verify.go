package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/internal/store"
)

// Verification says what [Admin.Verify] compares.
type Verification struct {
	// Producer is the Admin of the outbox. It may be the consumer's own.
	Producer *Admin
	Consumer string
	// Repair fetches what is missing from the outbox, into this consumer's parked events.
	Repair bool
	// Accept is the most versions to give up, of those that no repair can bring: see [Verified.Unrepairable].
	// Each aggregate's get an entry in the audit log, with Note.
	Accept int64
	Note   string
	// Patience is how long to wait for the consumer to read what has been published. The default is 30 s.
	Patience time.Duration
	// Limit is how many differences of each verdict are listed. The default is 100.
	Limit int
	// Progress, if set, is called with the number of aggregates compared so far.
	Progress func(aggregates int64)
}

// verifier is one run of [Admin.Verify].
type verifier struct {
	Verification
	consumer *Admin
	// was and epoch are the consumer as the run found it.
	was    Consumer
	epoch  store.Registration
	policy Policy
	// began is in the consumer's database's time, and after the producer's cursors were read.
	began time.Time
	// doubts has the topics on which events may still be on their way.
	doubts map[string]doubt
	// shared has the topics from which the consumer has had events of other outboxes.
	shared map[string]bool
	repair *repair

	result Verified
	listed map[Verdict]int
}

// Verify compares a producer's cursors with those of one of this schema's
// consumers, and says what never reached it. Both may be at work: it judges only
// once the consumer has read all that had been published, and otherwise calls
// the difference [Undecided]. Its memory does not grow with the tables.
//
// If all is whole, it clears the losses that the consumer had on the producer's topics.
func (a *Admin) Verify(ctx context.Context, c Verification) (Verified, error) {
	if c.Producer == nil {
		return Verified{}, errors.New("verify: a producer is required")
	}
	err := errors.Join(setting.Duration("Patience", &c.Patience, 30*time.Second, time.Millisecond), setting.Count("Limit", &c.Limit, 100, 1))
	if err != nil {
		return Verified{}, fmt.Errorf("verify: %w", err)
	}
	v := &verifier{Verification: c, shared: map[string]bool{}, listed: map[Verdict]int{}}
	v.result = Verified{Types: []string{}, Versions: map[Verdict]int64{}, Differences: []Difference{}, Findings: []Finding{}}

	// Each side needs a connection to stream on and one to look up with, which the user's pool may not have to spare.
	own := func(users *Admin) (*Admin, func(), error) {
		pool, closePool, err := pg.OwnPool(users.db.Pool, 2)
		return &Admin{db: pg.DB{Pool: pool, Schema: users.db.Schema}, actor: users.actor}, closePool, err
	}
	var closeConsumer, closeProducer func()
	if v.consumer, closeConsumer, err = own(a); err != nil {
		return Verified{}, err
	}
	defer closeConsumer()
	if v.Producer, closeProducer, err = own(c.Producer); err != nil {
		return Verified{}, err
	}
	defer closeProducer()

	for _, step := range []func(context.Context) error{v.openRepair, v.readConsumer, v.readProducer, v.refuseStranger, v.compare, v.finish} {
		if err := step(ctx); err != nil {
			return v.result, err
		}
	}
	return v.result, nil
}

func (v *verifier) readConsumer(ctx context.Context) (err error) {
	if err := v.consumer.checkSchema(ctx); err != nil {
		return err
	}
	if err := v.consumer.db.Run(ctx, store.ReadRegistration(v.Consumer, &v.epoch)); err != nil {
		return err
	}
	v.was, err = v.consumer.Consumer(ctx, v.Consumer)
	return err
}

// readProducer finds the aggregate types that the consumer is owed.
func (v *verifier) readProducer(ctx context.Context) (err error) {
	var (
		policy store.Policy
		server store.Server
		types  []string
	)
	if err = v.Producer.checkSchema(ctx); err == nil {
		err = v.Producer.db.Run(ctx, store.ReadPolicy(&policy), store.ReadServer(&server), collectNames(&types, store.AggregateTypes()))
		v.policy = policyOf(policy)
	}
	if err == nil && server.Standby { // The consumer could be ahead of it.
		err = store.ErrStandby
	}
	if err != nil {
		return fmt.Errorf("the producer: %w", err)
	}
	slices.Sort(types)
	v.result.Types = slices.DeleteFunc(slices.Clone(types), func(t string) bool { return !v.isOwed(t) })
	if len(v.result.Types) == 0 {
		return fmt.Errorf("consumer %s reads nothing that this producer has, which is the aggregate types %q; check the producer's database and schema", v.Consumer, types)
	}
	return nil
}

// isOwed reports whether the consumer handles a type, or reads its topic and has not given it up.
func (v *verifier) isOwed(aggregateType string) bool {
	_, reads := v.reading(v.policy.Topics.Topic(aggregateType))
	for _, t := range v.was.Types {
		switch {
		case t.AggregateType != aggregateType:
		case t.State == "handled":
			return true
		case t.State == "ignored" && t.EventType == "":
			reads = false
		}
	}
	return reads
}

func (v *verifier) reading(topic string) (Reading, bool) {
	if i := slices.IndexFunc(v.was.Topics, func(r Reading) bool { return r.Topic == topic }); i >= 0 {
		return v.was.Topics[i], true
	}
	return Reading{}, false
}

// compare merges the two tables of cursors, and looks closer wherever they do not agree.
func (v *verifier) compare(ctx context.Context) error {
	producer, err := store.Freeze(ctx, v.Producer.db)
	if err != nil {
		return fmt.Errorf("the producer: %w", err)
	}
	defer producer.Close(ctx)
	if err := v.awaitPositions(ctx); err != nil {
		return err
	}
	consumer, err := store.Freeze(ctx, v.consumer.db)
	if err != nil {
		return err
	}
	defer consumer.Close(ctx)

	var (
		p        store.Published
		c        store.Consumed
		suspects []store.Published
	)
	nextPublished, nextConsumed := producer.Published(ctx, v.result.Types, &p), consumer.Consumed(ctx, v.Consumer, v.result.Types, &c)
	hasP, errP := nextPublished()
	hasC, errC := nextConsumed()
	for errP == nil && errC == nil && (hasP || hasC) {
		takeP := hasP && (!hasC || p.Compare(c.Aggregate) <= 0)
		takeC := hasC && (!takeP || p.Aggregate == c.Aggregate)
		if takeC && c.Outbox != "" && c.Outbox != v.policy.Outbox {
			v.shared[v.policy.Topics.Topic(c.Type)] = true
		}
		if takeP && takeC {
			if err := v.acceptUncompared(ctx, p, c); err != nil {
				return err
			}
		}
		switch {
		case takeP && takeC && v.settle(p, c), takeP && !takeC && v.settle(p, store.Consumed{First: 1}):
		case takeP:
			suspects = append(suspects, p)
		case c.Outbox != "" && c.Outbox == v.policy.Outbox: // It is new, or the producer has lost it.
			suspects = append(suspects, store.Published{Aggregate: c.Aggregate, Next: 1})
		}
		if len(suspects) == batchRows {
			if err := v.examine(ctx, suspects); err != nil {
				return err
			}
			suspects = suspects[:0]
		}
		if takeP {
			if v.result.Aggregates++; v.Progress != nil && v.result.Aggregates%batchRows == 0 {
				v.Progress(v.result.Aggregates)
			}
			hasP, errP = nextPublished()
		}
		if takeC {
			hasC, errC = nextConsumed()
		}
	}
	if err := cmp.Or(errP, errC); err != nil {
		return err
	}
	return v.examine(ctx, suspects)
}

var errStartedOver = errors.New("the consumer was reset, or its database restarted, during the verification; run it again")

func (v *verifier) finish(ctx context.Context) error {
	var now store.Registration
	if err := v.consumer.db.Run(ctx, append(v.repair.finish(), store.ReadRegistration(v.Consumer, &now))...); err != nil {
		return err
	}
	if now.Epoch != v.epoch.Epoch {
		return errStartedOver
	}
	if v.conclude(); !v.result.Whole {
		return nil
	}
	var settled []Loss
	for _, loss := range v.was.Losses {
		switch {
		case !slices.ContainsFunc(v.result.Types, func(t string) bool { return v.policy.Topics.Topic(t) == loss.Topic }):
		case v.shared[loss.Topic]:
			v.leave(loss, "other producers write to it too", v.consumer.runFor(v.Consumer, "verify against each of them, then run", "ignore", "--losses"))
		default:
			settled = append(settled, loss)
		}
	}
	for _, loss := range settled {
		switch err := v.consumer.clearLosses(ctx, v.Consumer, []Loss{loss}, "clear verified loss", ""); {
		case err == nil:
			v.result.LossesCleared++
		case errors.Is(err, ErrChanged):
			v.leave(loss, "it has changed since the verification began", Advice{Words: "run this again"})
		case denied(err):
			v.leave(loss, "this role may not clear it", Advice{Words: "run this again as an operator"})
		default:
			return err
		}
	}
	return nil
}

func (v *verifier) leave(loss Loss, why string, advice Advice) {
	v.result.Findings = append(v.result.Findings, NewFinding(Unchecked, "the loss on topic "+loss.Topic+" stays in the status: "+why, advice))
}
