package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/wal"
	"github.com/inorder/inorder/outbox"
)

const (
	// Shards move within renewEvery of a clean stop, and leaseTerm more of a kill.
	renewEvery, leaseTerm = 500 * time.Millisecond, 4 * time.Second
	// answerTime is how long a handover waits for the broker. The next owner sends the rest again.
	answerTime = 1500 * time.Millisecond
	// Failed events get a page of retries every retryEvery, which caps what an outage costs
	// the database. With no trouble in sight, holds are still looked for: operators place them too.
	retryEvery, holdsEvery = 250 * time.Millisecond, time.Second
	// standbyTimeout bounds one wait for a synchronous standby, whose connection could have gone silent.
	standbyTimeout = 30 * time.Second
	// warnEvery keeps an outage from flooding the log.
	warnEvery = 5 * time.Second
)

var (
	errShardsChanged = errors.New("shards changed")
	errStandbyAway   = errors.New("nothing is published until the synchronous standby has it")
)

// session is a stretch of a relay's life in which it may trust its memory: one
// epoch of the database, and no shard lost. One goroutine loads all its cursors,
// and forgets an aggregate only once it is saved, so it never loads a stale one.
type session struct {
	*Relay
	db     *store.Store
	shards []store.Shard
	// rebuilds are the shards whose positions came from a dump. They are not read yet.
	rebuilds []*store.Reconciliation

	source   source
	follower follower
	pacer    pacer
	saver    saver

	renewAt, retryAt, warnedAt time.Time
	// moreBehind means that the last look at the holds found work, so there may be more.
	moreBehind bool
}

func (r *Relay) newSession(ctx context.Context, pool *pgxpool.Pool, db *store.Store) *session {
	r.dispatcher.reset(ctx)
	s := &session{Relay: r, db: db, follower: follower{db: db, logger: r.config.Logger}}
	s.saver = saver{db: db, dispatcher: r.dispatcher, owner: r.id, collected: s.noteFailures, saved: s.follower.confirm}
	if r.config.Source == WAL {
		s.follower.open = func() *wal.Stream { return wal.Start(pool, db, pg.Schema(r.config.Schema), r.Wake) }
	}
	return s
}

// pass does each job that is due, once. The source and the holds get a page each, so that neither starves the other.
func (s *session) pass(ctx context.Context) error {
	for _, job := range [...]func(context.Context) error{s.renew, s.saver.saveIfDue, s.rebuild, s.adopt, s.poll, s.catchUp} {
		if err := job(ctx); err != nil {
			return err
		}
	}
	return nil
}

// wait returns when another pass has something to do.
func (s *session) wait(ctx context.Context) {
	due, load := s.renewAt, s.dispatcher.loadBeforeWaiting()
	s.backlogged.Store(!load.RoomForAggregates || s.moreBehind || s.source.Behind())
	if load.Aggregates > 0 {
		due = earliest(due, s.saver.next)
	}
	if load.RoomForAggregates && len(s.shards) > 0 {
		due = earliest(due, s.pacer.next, s.retryAt)
	}
	if len(s.rebuilds) > 0 || load.RoomForEvents && load.NeedsRead || load.RoomForAggregates && s.moreBehind {
		due = time.Time{}
	}
	woken := s.woken
	if !s.pacer.next.After(s.pacer.soonest()) {
		woken = nil // It could not make the next poll any sooner.
	}
	select {
	case <-time.After(time.Until(due)):
	case <-s.dispatcher.answered:
	case <-woken:
		s.pacer.hurry()
	case <-ctx.Done():
	}
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func isDue(at time.Time) bool { return !time.Now().Before(at) }

// renew keeps the lease, and follows the policy and the share of the shards.
func (s *session) renew(ctx context.Context) error {
	if !isDue(s.renewAt) {
		return nil
	}
	var policy store.Policy
	lease, err := s.extendLease(ctx, s.db, store.ReadPolicy(&policy))
	if err == nil {
		err = s.policy.follow(ctx, s.db, policy)
	}
	if err != nil {
		return err
	}
	if lost := without(s.shards, lease.Shards); len(lost) > 0 {
		s.config.Logger.Warn("lease ran out, and another replica took over", "shards", lost)
		return s.handOver(ctx, nil)
	}
	if len(lease.Shards) > lease.Quota {
		s.config.Logger.Info("handing shards over", "shards", lease.Shards[lease.Quota:])
		return s.handOver(ctx, lease.Shards[lease.Quota:])
	}
	if gained := without(lease.Shards, s.shards); len(gained) > 0 {
		if err := s.take(ctx, gained); err != nil {
			return err
		}
	}
	s.renewAt = time.Now().Add(renewEvery)
	return nil
}

func without(shards, others []store.Shard) []store.Shard {
	return slices.DeleteFunc(slices.Clone(shards), func(shard store.Shard) bool { return slices.Contains(others, shard) })
}

func (s *session) take(ctx context.Context, shards []store.Shard) error {
	stored, err := s.db.Positions(ctx, shards)
	if err != nil {
		return err
	}
	for _, position := range stored {
		if position.Restored {
			s.rebuilds = append(s.rebuilds, &store.Reconciliation{Position: position})
		} else {
			s.source.add(position)
		}
	}
	s.shards = append(s.shards, shards...)
	s.follower.fallBehind() // The stream has dropped these shards' events.
	s.pacer, s.retryAt = pacer{lastEvent: time.Now()}, time.Time{}
	s.config.Logger.Info("took shards", "shards", shards, "restored", len(s.rebuilds))
	return nil
}

// handOver ends the session. If it fails, that costs duplicates.
func (s *session) handOver(ctx context.Context, surplus []store.Shard) error {
	err := errors.Join(s.settle(ctx), s.db.Release(ctx, s.id, surplus))
	if err != nil && ctx.Err() == nil { // A relay that is stopping tries again.
		s.config.Logger.Warn("could not hand over cleanly", "error", err)
	}
	return errShardsChanged
}

// settle stops sending and saves all that the broker confirms, so that the next owner sends none of it again.
func (s *session) settle(ctx context.Context) error {
	answers, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	s.dispatcher.pause(answers)
	return s.saver.saveAll(ctx)
}

// rebuild goes one page further with a shard that was restored from a dump.
// Once holds cover all that is unpublished, the shard can be read from now on.
func (s *session) rebuild(ctx context.Context) error {
	if len(s.rebuilds) == 0 {
		return nil
	}
	r := s.rebuilds[0]
	err := s.db.Reconcile(ctx, r)
	s.moreBehind = s.moreBehind || r.Strays > 0
	if err != nil || !r.Done {
		return err
	}
	s.rebuilds = s.rebuilds[1:]
	s.source.add(r.Position)
	s.enter(nil, nil, progress{positions: positions{r.Position.Shard: r.Position.Snapshot}})
	return s.db.Reconciled(ctx, r)
}

// adopt brings the holds that are due into the window.
func (s *session) adopt(ctx context.Context) error {
	load := s.dispatcher.load()
	retrying := load.Healed || isDue(s.retryAt)
	if len(s.shards) == 0 || !load.RoomForAggregates || !retrying && !s.moreBehind {
		return nil
	}
	// Saving postpones the holds that are being worked off, so others get a turn.
	if err := s.saver.saveAll(ctx); err != nil {
		return err
	}
	states, err := s.db.DueHolds(ctx, s.shards, retrying, store.PageRows/4)
	if err != nil {
		return err
	}
	s.dispatcher.with(func(w *cursor.Window) { s.moreBehind = w.Adopt(states) })
	if retrying && len(states) > 0 {
		s.retryAt = time.Now().Add(retryEvery)
	} else if retrying {
		s.retryAt = time.Now().Add(holdsEvery)
	}
	return nil
}

// noteFailures schedules their retries, and logs each dead letter and a sample of the rest.
func (s *session) noteFailures(raises []cursor.Raise) {
	for _, raise := range raises {
		attrs := func() []any {
			return []any{"aggregate", raise.Aggregate.String(), "version", raise.Version, "error", raise.Hold.LastError}
		}
		switch raise.Hold.Reason {
		case cursor.DeadLetter:
			s.config.Logger.Error("dead letter: its aggregate is held until an operator retries or skips it", attrs()...)
		case cursor.Refused, cursor.Unavailable:
			s.retryAt = earliest(s.retryAt, time.Now().Add(retryEvery))
			if time.Since(s.warnedAt) > warnEvery {
				s.warnedAt = time.Now()
				s.config.Logger.Warn("could not publish; will retry", attrs()...)
			}
		case cursor.Behind, cursor.Gap:
		}
	}
}

// poll offers the window the next page of new events, and decides when to look again.
func (s *session) poll(ctx context.Context) error {
	if !isDue(s.pacer.next) || !s.dispatcher.load().RoomForAggregates {
		return nil
	}
	started := time.Now()
	batch, err := s.follower.peek(ctx, s.shards)
	if err != nil {
		return err
	}
	found := 0
	if batch != nil {
		found = len(batch.Rows)
		if err := s.admit(ctx, batch.Rows, func() progress { return s.follower.take(batch, &s.source) }); err != nil {
			return err
		}
		if len(s.rebuilds) == 0 {
			s.follower.leadIfCaughtUp(&s.source)
		}
	}
	if !s.follower.leads {
		r := s.source.read(ctx, s.db)
		if r.err != nil {
			return r.err
		}
		if err := s.admit(ctx, r.rows, func() progress { s.source = r.after; return progress{positions: r.moved} }); err != nil {
			return err
		}
		found += len(r.rows)
	}
	s.pacer.polled(started, found, len(s.shards), s.config.IdlePoll)
	switch {
	case !s.follower.leads && s.source.Behind():
		s.pacer.next = started
	case s.follower.leads && !batch.More:
		s.pacer.next = started.Add(checkpointEvery) // The stream wakes us; this only moves the positions.
	}
	return nil
}

// admit offers a source's page to the window. It calls move, which takes the
// source past the page, only once nothing can fail.
func (s *session) admit(ctx context.Context, read []*store.Row, move func() progress) error {
	rows, err := s.prepare(ctx, read)
	if err != nil {
		return err
	}
	var unknown []outbox.Aggregate
	s.dispatcher.with(func(w *cursor.Window) { unknown = w.Unknown(rows) })
	states, err := s.db.States(ctx, unknown)
	if err == nil {
		s.enter(rows, states, move())
	}
	return err
}

func (s *session) enter(rows []cursor.Row, states []cursor.State, passed progress) {
	if len(rows) > 0 || len(passed.positions) > 0 || passed.lsn > 0 {
		s.saver.pages = append(s.saver.pages, passed)
		s.dispatcher.with(func(w *cursor.Window) { w.Admit(rows, states) })
	}
}

// catchUp reads by key for the aggregates that are owed events which the source has passed.
func (s *session) catchUp(ctx context.Context) error {
	if load := s.dispatcher.load(); !load.RoomForEvents || !load.NeedsRead {
		return nil
	}
	var ranges []cursor.Range
	s.dispatcher.with(func(w *cursor.Window) { ranges = w.Wanted() })
	page, err := s.db.ReadRanges(ctx, ranges)
	if err != nil {
		return err
	}
	if page.Full {
		ranges = ranges[:page.Rows[len(page.Rows)-1].Request+1]
	}
	rows, err := s.prepare(ctx, page.Rows)
	if err == nil {
		s.dispatcher.with(func(w *cursor.Window) { w.CatchUp(ranges, rows) })
	}
	return err
}

// prepare returns rows for the window once they are safe to send: each type has
// its topic, and no failover can erase them.
func (s *session) prepare(ctx context.Context, read []*store.Row) ([]cursor.Row, error) {
	err := s.policy.fixTopics(ctx, s.db, read)
	if err == nil && len(read) > 0 && s.db.HasStandby() {
		err = s.awaitStandby(ctx)
	}
	rows := make([]cursor.Row, len(read))
	for i, row := range read {
		rows[i] = cursor.Row{Event: row.Outgoing(), Size: row.Size}
	}
	return rows, err
}

// awaitStandby keeps the lease meanwhile, since no other replica would do better.
func (s *session) awaitStandby(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, standbyTimeout)
	defer cancel()
	defer s.troubles.set(workStandby, nil)
	confirmed := make(chan error, 1)
	go func() { confirmed <- s.db.Confirm(ctx) }()
	for {
		select {
		case err := <-confirmed:
			if errors.Is(err, context.DeadlineExceeded) {
				return errStandbyAway
			}
			return err
		case <-time.After(2 * renewEvery):
			s.troubles.set(workStandby, errStandbyAway)
			if _, err := s.extendLease(ctx, s.db); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}

// flush publishes what has committed by now, for as long as ctx allows. A
// program's last events then do not wait for its next start.
func (s *session) flush(ctx context.Context) error {
	s.follower.close()
	s.follower.open, s.source.next = nil, nil // A page read ahead may have been cancelled.
	if err := s.renew(ctx); err != nil {
		return err
	}
	now, err := s.db.Snapshot(ctx)
	for ; err == nil && retry.Sleep(ctx, fastestPace); err = s.catchUp(ctx) {
		if s.source.Reached(now) {
			if s.dispatcher.idle() {
				break
			}
			continue
		}
		s.pacer.next = time.Time{}
		if err := s.poll(ctx); err != nil {
			return err
		}
	}
	return err
}
