package model_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/scan"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/outbox"
)

// outboxes is a real outbox and its model.
type outboxes struct {
	*twin
	store      *store.Store
	admin      *admin.Admin
	aggregates []outbox.Aggregate // one in each of the first two shards

	model *model.Outbox
	open  []transaction
	// listed is a hold as the operator last saw it.
	listed     admin.Hold
	listedHeld model.Held
}

type transaction struct {
	pgx.Tx
	xid int64 // the model's
}

var shards = []store.Shard{0, 1}

func TestTheOutboxAnswersAsItsModelDoes(t *testing.T) {
	o := &outboxes{twin: newTwin(t)}
	o.store = must(store.Open(t.Context(), o.db.Pool, o.db.Schema))
	o.admin = must(admin.New(o.db.Pool, admin.Config{Schema: o.db.Schema.Name()}))
	must(store.StatePolicy(t.Context(), o.store, store.Policy{EventRetention: time.Hour}))
	for _, shard := range shards {
		a := outbox.Aggregate{Type: "order"}
		o.run(pg.Exec(`SELECT $1 || n FROM generate_series(1, 9999) n WHERE shard_of(aggregate_hash('order', $1 || n)) = $2 LIMIT 1`,
			string(rune('a'+shard)), shard).Into(&a.ID))
		o.aggregates = append(o.aggregates, a)
	}
	defer o.rollBack()
	o.sequences(8, 80, func() {
		o.rollBack()
		o.exec(`DELETE FROM events; DELETE FROM blocks; DELETE FROM cursors; DELETE FROM holds; DELETE FROM relays;
			UPDATE shards SET owner = NULL; UPDATE positions SET snapshot = '1:1:', writer = DEFAULT`)
		o.model, o.listed = model.NewOutbox(&o.now, store.Shards), admin.Hold{}
	}, o.compare, o.append, o.append, o.append, o.end, o.end, o.save, o.save, o.save, o.save, o.save, o.lease, o.reconcile, o.age, o.tend, o.tend, o.wait)
	o.wantSeen("version taken", "position saved", "strays", "moved", "swept", "skip gap", "skip dead_letter", "changed", "hold due", "page cut")
}

func (o *outboxes) rollBack() {
	for _, tx := range o.open {
		check(tx.Rollback(o.t.Context()))
	}
	o.open = nil
}

func (o *outboxes) append() {
	if len(o.open) == 0 || len(o.open) < 3 && o.IntN(2) == 0 {
		tx := transaction{must(o.db.Pool.Begin(o.t.Context())), o.model.Begin()}
		must(tx.Exec(o.t.Context(), `SELECT pg_current_xact_id()`))
		o.open = append(o.open, tx)
	}
	tx, stream := pick(o.Rand, o.open...), o.IntN(len(o.aggregates))
	e := &outbox.Event{Aggregate: o.aggregates[stream], Version: pick(o.Rand, 0, 0, o.model.Streams[stream].Next()+o.Int64N(4)-1)}
	given := e.Version
	outcome := o.model.Append(tx.xid, e, 0)
	if outcome == model.WouldWait {
		return
	}
	o.did("append version %d of %v in transaction %d", given, e.Aggregate, tx.xid)
	var version int64
	err := pgx.BeginFunc(o.t.Context(), tx, func(tx pgx.Tx) error {
		return tx.QueryRow(o.t.Context(), `SELECT append('order', $1, 'E', '', nullif($2::bigint, 0))`, e.Aggregate.ID, given).Scan(&version)
	})
	if outcome == model.VersionTaken {
		o.seen["version taken"] = true
		o.same("the error", pg.Code(err), pgerrcode.UniqueViolation)
	} else {
		o.same("the version", must(version, err), e.Version)
	}
}

func (o *outboxes) end() {
	if len(o.open) == 0 {
		return
	}
	i, commit := o.IntN(len(o.open)), o.IntN(5) > 0
	tx := o.open[i]
	o.open = slices.Delete(o.open, i, i+1)
	o.did("end transaction %d (commit: %t)", tx.xid, commit)
	if o.model.End(tx.xid, commit); commit {
		check(tx.Commit(o.t.Context()))
	} else {
		check(tx.Rollback(o.t.Context()))
	}
}

// save saves what any relay might, however stale. Waits are an odd number of hours, so that none ends just as time has passed.
func (o *outboxes) save() {
	stream := o.IntN(len(o.aggregates))
	a, next := o.aggregates[stream], max(1, o.model.Streams[stream].Next()+pick[int64](o.Rand, -1, 0, 0, 0, 1))
	advance := []cursor.Advance{{Aggregate: a, Cursor: cursor.Cursor{Next: next, LastID: fmt.Sprint(o.IntN(99))}, Oldest: time.Now()}}
	var changes cursor.Changes
	if next > 1 && o.IntN(4) > 0 {
		changes.Advances = advance
	}
	raise := cursor.Raise{Aggregate: a, Version: next, Hold: cursor.Hold{Through: next + o.Int64N(3), Reason: cursor.Behind}}
	switch o.IntN(5) {
	case 0:
		changes.Releases = advance
	case 1:
		raise.Wait = pick(o.Rand, 0, time.Hour)
		changes.Raises = []cursor.Raise{raise}
	case 2, 3:
		raise.Hold.Reason = pick(o.Rand, cursor.Gap, cursor.Gap, cursor.Unavailable, cursor.Refused, cursor.DeadLetter, cursor.DeadLetter)
		raise.Hold.Attempts, raise.Hold.Outages, raise.Hold.LastError = o.IntN(4), o.IntN(3), fmt.Sprint(o.IntN(99))
		raise.Wait = pick(o.Rand, time.Hour, 3*time.Hour)
		changes.Raises = []cursor.Raise{raise}
	}
	stored, modelled := store.Positions{Owner: pick(o.Rand, "1", "2")}, store.Positions{}
	if modelled.Owner = stored.Owner; o.IntN(3) == 0 {
		stored.Snapshots = scan.Positions{shards[stream]: must(o.store.Snapshot(o.t.Context()))}
		modelled.Snapshots = scan.Positions{shards[stream]: o.model.Snapshot()}
		o.seen["position saved"] = o.seen["position saved"] || o.model.Shards[stream].Owner == stored.Owner
	}
	o.did("save %+v, %v", changes, modelled)
	o.model.Save(changes, modelled)
	check(o.store.Save(o.t.Context(), changes, stored))
}

func (o *outboxes) lease() {
	relay := pick(o.Rand, "1", "2", "3")
	switch o.IntN(5) {
	case 0:
		o.did("the lease of relay %s runs out", relay)
		o.model.Leave(relay)
		o.run(pg.Exec(`UPDATE relays SET expires_at = now() - interval '1 s' WHERE id = $1`, relay))
	case 1:
		o.did("relay %s releases its first shards", relay)
		o.model.Release(relay, shards)
		check(o.store.Release(o.t.Context(), relay, shards))
	default:
		o.did("relay %s renews", relay)
		o.same("the lease", must(o.store.Renew(o.t.Context(), store.Replica{ID: relay}, time.Hour)), o.model.Renew(relay))
	}
}

func (o *outboxes) reconcile() {
	shard := pick(o.Rand, shards...)
	o.did("reconcile shard %d", shard)
	strays := o.model.Strays(o.model.Position(shard))
	o.seen["strays"] = o.seen["strays"] || len(strays.Raises) > 0
	o.model.Save(strays, store.Positions{})
	check(o.store.Reconcile(o.t.Context(), &store.Reconciliation{Position: must(o.store.Positions(o.t.Context(), shards))[shard]}))
}

func (o *outboxes) age() {
	ctx, shard := o.t.Context(), pick(o.Rand, shards...)
	for len(o.open) > 0 { // The model has no old snapshots, which hold up a move.
		o.end()
	}
	if slices.ContainsFunc(o.model.Events, func(e model.Event) bool { return e.Place == model.Cold }) && o.IntN(2) == 0 {
		o.did("sweep shard %d", shard)
		o.seen["swept"] = o.model.Sweep(shard) > 0 || o.seen["swept"]
		must(o.store.Delete(ctx, must(o.store.Expired(ctx, shard, -time.Hour)), time.Hour, false))
		return
	}
	o.did("move shard %d", shard)
	left := o.model.Move(shard)
	o.seen["moved"] = o.seen["moved"] || left > 0
	testharness.Eventually(o.t, "the events to move", func() bool { // Other users of the server may have old snapshots.
		walk := store.Move{Shard: shard, Period: time.Hour}
		check(o.store.Move(ctx, &walk))
		left -= walk.Moved
		return left <= 0
	})
}

// tend lists a hold, and now or later retries or skips it.
func (o *outboxes) tend() {
	ctx, stream := o.t.Context(), o.IntN(len(o.aggregates))
	if o.IntN(6) == 0 {
		o.did("retry %v", o.aggregates[stream])
		o.model.Retry(stream)
		o.run(store.RestartHolds(o.aggregates[stream]))
		return
	}
	for _, hold := range must(o.admin.Holds(ctx, admin.HoldFilter{})) {
		if hold.CanSkip() == nil && o.IntN(4) > 0 {
			o.listed, o.listedHeld = hold, o.model.Held(model.Index(hold.Aggregate()))
		}
	}
	if o.listed.CanSkip() != nil {
		return
	}
	for len(o.open) > 0 && o.listed.Reason == cursor.Gap { // That could wait for a writer.
		o.end()
	}
	o.did("skip %+v", o.listedHeld)
	skipped := o.model.Skip(o.listedHeld, func(version int64) *outbox.Event {
		return &outbox.Event{Aggregate: o.listed.Aggregate(), Version: version}
	})
	if _, err := o.admin.Skip(ctx, o.listed, ""); skipped {
		o.seen["skip "+string(o.listed.Reason)] = true
		o.same("the error", err, nil)
	} else {
		o.seen["changed"] = true
		o.same(fmt.Sprint("whether it has changed (", err, ")"), errors.Is(err, admin.ErrChanged), true)
	}
}

func (o *outboxes) wait() {
	o.did("two hours pass")
	o.now += 2 * time.Hour
	o.exec(`UPDATE holds SET next_try = next_try - interval '2 h', since = since - interval '2 h'`)
}

func describe(page store.Page) (rows []string) {
	for _, row := range page.Rows {
		rows = append(rows, fmt.Sprint(row.Aggregate, row.Version, row.Skipped))
	}
	return rows
}

func (o *outboxes) compare() {
	ctx := o.t.Context()
	o.same("the states", must(o.store.States(ctx, o.aggregates)), o.model.States(o.aggregates))
	troubledToo := o.IntN(2) == 0
	due := must(o.store.DueHolds(ctx, shards, troubledToo, 100))
	o.seen["hold due"] = o.seen["hold due"] || len(due) > 0
	o.same("the due holds", due, o.model.DueHolds(shards, troubledToo))

	stream := o.IntN(len(o.aggregates))
	held := model.Held{Stream: stream}
	for _, h := range must(o.admin.Holds(ctx, admin.HoldFilter{AggregateID: o.aggregates[stream].ID})) {
		held.Reason, held.Version, held.Missing = h.Reason, h.Version, h.Missing
	}
	if modelled := o.model.Held(stream); modelled.Reason != "" || held.Reason != "" {
		o.same("the hold", held, modelled)
	}

	ranges := []cursor.Range{{Aggregate: o.aggregates[1], From: 2, Through: 6}, {Aggregate: o.aggregates[0], From: 1, Through: 30}}
	o.same("the ranges", describe(must(o.store.ReadRanges(ctx, ranges))), describe(o.model.ReadRanges(ranges)))

	// Each side has transaction ids of its own, so each reads between its own snapshots.
	shard := shards[stream]
	spans := must(o.store.Positions(ctx, shards))[shard].Snapshot.SpansTo(must(o.store.Snapshot(ctx)), shard)
	modelled := o.model.Position(shard).Snapshot.SpansTo(o.model.Snapshot(), shard)
	rows, modelledRows := must(o.store.ReadSpans(ctx, spans, 100)), must(o.model.ReadSpans(ctx, modelled, 100))
	if o.same("the new events", describe(rows), describe(modelledRows)); len(rows.Rows) > 3 {
		o.seen["page cut"] = true
		after := func(page store.Page) []store.Span {
			return []store.Span{{Shard: shard, After: page.Rows[0].Mark, Until: math.MaxInt32}}
		}
		o.same("a share of them", describe(must(o.store.ReadSpans(ctx, after(rows), 2))), describe(must(o.model.ReadSpans(ctx, after(modelledRows), 2))))
	}

	var retained, modelledRetained []string
	o.run(pg.Exec(`SELECT ARRAY(SELECT aggregate_id || ' ' || version || ' ' || (block IS NOT NULL) FROM retained_events)`).Into(&retained))
	for _, e := range o.model.Events {
		if e.Place == model.Hot || e.Place == model.Cold {
			modelledRetained = append(modelledRetained, fmt.Sprint(e.Aggregate.ID, " ", e.Version, e.Place == model.Cold))
		}
	}
	o.same("the retained events", slices.Sorted(slices.Values(retained)), slices.Sorted(slices.Values(modelledRetained)))
}
