package model_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/outbox"
)

var order = outbox.Aggregate{Type: "order", ID: "a"}

// consumers is a real consumer and its model. The real one is driven through
// its own transaction, so the model's copy of that is compared too.
type consumers struct {
	*twin
	name     string
	real     *consumer.Consumer
	operator consumer.Operator
	start    cursor.Start
	events   []*outbox.Event
	failing  bool

	model model.Consumed
	// effects are the ids that each side's handler has succeeded on.
	effects, modelledEffects []string
}

func TestAConsumerDoesAsItsModelDoes(t *testing.T) {
	c := &consumers{twin: newTwin(t)}
	c.operator = consumer.Operator{Pool: c.db.Pool, Schema: c.db.Schema.Name()}
	c.sequences(40, 30, c.begin, c.compare, c.apply, c.apply, c.apply, c.apply, c.apply, c.storeUnjudged, c.claim, c.skip, c.resolve, c.accept)
	c.wantSeen("shelved", "claimed", "run", "resolved", "accepted", "not accepted", "skipped", "uncompared")
	for _, cause := range cursor.Causes() {
		c.wantSeen(string(cause))
	}
}

func (c *consumers) begin() {
	c.name, c.model, c.effects, c.modelledEffects = fmt.Sprint("c", c.Uint64()), model.Consumed{}, nil, nil
	config := consumer.Config{Name: c.name, Schema: c.db.Schema.Name(), Logger: slog.New(slog.DiscardHandler)}
	if c.start = (cursor.Start{FirstSeen: c.IntN(4) == 0}); c.start.FirstSeen {
		config.Start = consumer.FromFirstSeen
	}
	c.real = must(consumer.New(c.db.Pool, config))
	c.real.Handle(order.Type, "usual", func(_ context.Context, _ pgx.Tx, e outbox.Event) error {
		if c.failing {
			return errors.New("no")
		}
		c.effects = append(c.effects, e.ID)
		return nil
	})
	owed := store.Declaration{Consumer: c.name, Handled: map[store.EventType]bool{{Aggregate: order.Type, Event: "owed"}: true}}
	c.run(store.Register(c.db.Schema, owed, nil, new(store.Registration))...)
	if c.IntN(4) == 0 {
		c.start.At = time.Unix(3, 0)
		c.run(store.ResetConsumer(c.name, c.start.At)...)
	}

	// History b parts from history a after version 2, and c is another outbox's.
	c.events = nil
	for version := range int64(6) {
		for i, history := range []string{"a", "a", "a", "b", "c"} {
			if history == "b" && version < 2 || history == "c" && version > 1 {
				continue
			}
			e := &outbox.Event{
				Aggregate: order, Version: version + 1, ID: fmt.Sprint(history, version+1), Outbox: "ours", Payload: []byte{},
				Type: pick(c.Rand, "usual", "usual", "usual", "usual", "owed", "other"), CreatedAt: time.Unix(version+1+int64(10*max(i-2, 0)), 0),
			}
			switch {
			case i == 1 || i == 2: // The first history is the likeliest.
				e = c.events[len(c.events)-1]
			case history == "c":
				e.Outbox = "theirs"
			case version > 0 && c.IntN(6) == 0: // Its predecessor is swept.
			case version == 2:
				e.PreviousID = "a2"
			case version > 0:
				e.PreviousID = fmt.Sprint(history, version)
			}
			c.events = append(c.events, e)
		}
	}
}

// near draws an event that is not far beyond the cursor.
func (c *consumers) near() *outbox.Event {
	last := c.model.Expected() + c.Int64N(3)
	end := slices.IndexFunc(c.events, func(e *outbox.Event) bool { return e.Version > last })
	return pick(c.Rand, c.events[:cmp.Or(max(end, 0), len(c.events))]...)
}

func (c *consumers) apply() {
	e := c.near()
	c.failing = c.IntN(3) == 0
	c.did("apply %s (%s, failing: %t)", e.ID, e.Type, c.failing)
	failed := c.applyToModel(e)
	if !c.over {
		err := c.real.Apply(c.t.Context(), *e)
		c.same(fmt.Sprint("whether it failed (", err, ")"), errors.Is(err, consumer.ErrParked), failed)
	}
}

// applyToModel is [consumer.Consumer.Apply].
func (c *consumers) applyToModel(given *outbox.Event) (failed bool) {
	for next, claimed := []*outbox.Event{given}, false; len(next) > 0; next, claimed = c.model.ClaimRun(c.now), true {
		hasParked, unhandled := claimed || c.model.Waiting, false
		for i, e := range next {
			c.seen["run"] = c.seen["run"] || claimed
			c.over = c.over || i > 0 && next[i-1].Version == e.Version // Which of the two goes first is left open.
			handled := e.Type == "usual" && !c.start.Excludes(e)
			batch := []model.Delivery{{Arrival: cursor.Arrival{Event: e, Claimed: claimed, Handled: handled, Owed: !handled && e.Type != "other"}}}
			c.model.Transact(batch, c.start, c.now, func() bool { return !c.failing || batch[0].Judgement != cursor.Apply })
			if failed = failed || c.failing && batch[0].Judgement == cursor.Apply; failed {
				batch[0].Failed = true
				c.model.Transact(batch, c.start, c.now, func() bool { return true })
				c.over = c.over || i+1 < len(next) && next[i+1].Version == e.Version
				return true
			} else if batch[0].Judgement == cursor.Apply {
				c.modelledEffects = append(c.modelledEffects, e.ID)
			}
			unhandled = unhandled || batch[0].Cause == cursor.CauseUnhandled
		}
		if !hasParked || claimed && unhandled {
			break
		}
	}
	return false
}

func (c *consumers) storeUnjudged() {
	e := c.near()
	if c.IntN(2) == 0 {
		c.did("hand over %s", e.ID)
		c.model.HandOver(e, c.now)
		c.run(store.HandOver(c.name, e))
		return
	}
	c.did("shelve %s", e.ID)
	var shelved bool
	c.run(store.Shelve(c.name, &store.Parkable{Event: *e}, &shelved))
	c.seen["shelved"] = c.seen["shelved"] || shelved
	c.same("whether it is shelved", shelved, c.model.Shelve(e, c.now))
}

func (c *consumers) claim() {
	var (
		claimed            []store.Parkable
		ids, modelledIDs   []string
		takeable, eventsOf = c.IntN(2) == 0, []store.EventType{}
	)
	if takeable {
		eventsOf = append(eventsOf, store.EventType{Aggregate: order.Type, Event: "owed"})
	}
	c.did("every wait ends, and what is due is claimed (the unhandled too: %t)", takeable)
	c.now += time.Hour
	c.run(pg.Exec(`UPDATE parked SET next_try = now() WHERE consumer = $1 AND next_try IS NOT NULL`, c.name),
		store.ClaimFailed(c.name, "topic", 100, &claimed), store.ClaimPage(c.name, "topic", eventsOf, 100, 1000, &claimed))
	for _, p := range claimed {
		ids, c.seen["claimed"] = append(ids, p.Event.ID), true
	}
	for _, e := range c.model.ClaimDue(c.now, func(*outbox.Event) bool { return takeable }) {
		modelledIDs = append(modelledIDs, e.ID)
	}
	c.same("the claimed events", slices.Sorted(slices.Values(ids)), slices.Sorted(slices.Values(modelledIDs)))
}

func (c *consumers) skip() {
	if listed := must(c.operator.Parked(c.t.Context(), consumer.ParkedQuery{Consumer: c.name})); len(listed) > 0 {
		c.did("skip what blocks the aggregate")
		c.seen["skipped"] = true
		c.model.SkipFirst(c.now)
		must(c.operator.SkipListed(c.t.Context(), listed[0]))
	}
}

func (c *consumers) resolve() {
	c.did("resolve a fork")
	_, err := c.operator.ResolveFork(c.t.Context(), c.name, order)
	if c.model.Fork() == nil {
		c.same("the error", err, consumer.ErrNotFound)
		return
	}
	c.seen["resolved"] = true
	c.model.ResolveFork(c.now)
	check(err)
}

func (c *consumers) accept() {
	version := max(1, c.model.Expected()+c.Int64N(4)-1)
	if c.model.Next == 0 && c.IntN(2) == 0 {
		c.did("begin at %d", version)
		c.model.BeginAt(version)
		c.run(store.BeginAt(c.name, store.Versioned{Aggregate: order, Version: version}))
		return
	}
	if c.IntN(2) == 0 {
		return
	}
	was := store.Consumed{Aggregate: order}
	was.Next, was.LastID = c.model.Next, c.model.LastID
	to, moved, repair := was, false, store.Repair{Consumer: c.name, Aggregate: order}
	to.Next, to.LastID, to.First = version, pick(c.Rand, "", fmt.Sprint("a", version-1)), min(max(c.model.First, 1), version)
	c.did("accept %+v", to)
	if c.run(repair.Lock(), store.AcceptCursor(c.name, was, to, &moved)); moved {
		c.run(repair.Wake())
	}
	c.seen["accepted"], c.seen["not accepted"] = c.seen["accepted"] || moved, c.seen["not accepted"] || !moved
	c.same("whether it moved", moved, c.model.Accept(cursor.Cursor{Next: to.Next, LastID: to.LastID}, to.First, c.now))
}

func (c *consumers) compare() {
	var (
		at               cursor.Applied
		waiting          bool
		parked, modelled []string
	)
	c.run(pg.Exec(`SELECT next_version, last_id, first_version, latest_at, abandoned_at, outbox, outbox_from, coalesce(uncompared, 0), waiting
		FROM consumer_cursors WHERE consumer = $1`, c.name).
		Into(&at.Next, &at.LastID, &at.First, &at.LatestAt, (*zeronull.Timestamptz)(&at.AbandonedAt), &at.Outbox, &at.OutboxFrom,
			&at.Uncompared, &waiting),
		pg.Exec(`SELECT ARRAY(SELECT concat_ws(' ', id, cause, attempts, adopted::text, shelved::text, (next_try IS NULL)::text)
			FROM parked WHERE consumer = $1 ORDER BY version, id)`, c.name).Into(&parked))
	for _, p := range c.model.Parked {
		c.seen[string(p.Cause)] = true
		modelled = append(modelled, fmt.Sprintf("%s %s %d %t %t %t", p.ID, p.Cause, p.Attempts, p.Adopted, p.Shelved, p.NextTry == model.Never))
	}
	c.seen["uncompared"] = c.seen["uncompared"] || at.Uncompared > 0
	c.same("the cursor", at, c.model.Applied)
	c.same("whether it has parked events", waiting, c.model.Waiting)
	c.same("the parked events", parked, modelled)
	c.same("the effects", c.effects, c.modelledEffects)
}
