package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
)

// stalledAfter is how long events may wait, with none finishing, before the replica counts as stalled.
const stalledAfter = 5 * time.Second

// report is what a subscription learned when it last told the database that it is alive.
type report struct {
	at      time.Time
	stopped bool
	// err is why the latest try failed. The other fields are then those of the last that worked.
	err error

	rival  store.Subscription
	behind time.Duration
	losses int64
	// takeable are the types of the unhandled events that this replica can now apply or pass over.
	takeable []store.EventType
}

func (s *subscription) started() bool { return s.report.Load() != nil }

// join refuses a subscription that cannot work, and otherwise makes its first report.
func (s *subscription) join(ctx context.Context) error {
	if err := s.c.check(ctx); err != nil {
		return err
	}
	var r report
	if err := s.pool.Run(ctx, s.FindRival(&r.rival)); err != nil {
		return err
	}
	if err := s.rivalry(r.rival); err != nil {
		return err
	}
	return s.reportNow(ctx)
}

func (s *subscription) rivalry(rival store.Subscription) error {
	switch rival.Consumer {
	case "":
		return nil
	case s.Consumer:
		return fmt.Errorf("its running replicas read %s as group %q, not %q; stop them before you change the group", s.Topic, rival.Group, s.Group)
	}
	return fmt.Errorf("consumer %q reads %s as group %q too, so each would get only some of the events; give each a group of its own",
		rival.Consumer, s.Topic, s.Group)
}

func (s *subscription) keepReporting() {
	for retry.Sleep(s.stop, store.ReportEvery) {
		if err := s.reportNow(s.stop); err != nil && s.stop.Err() == nil {
			failed := *s.report.Load()
			if failed.err == nil {
				s.c.log.Warn("cannot report to the database; will retry", "topic", s.Topic, "error", pg.ErrorText(err))
			}
			failed.err = err
			s.report.Store(&failed)
		}
	}
}

func (s *subscription) reportNow(ctx context.Context) error {
	r, owed := &report{}, map[store.EventType]bool{}
	registration, err := s.c.register(ctx, s.pool, append(s.Report(s.stalledFor()),
		s.FindRival(&r.rival), s.ReadProgress(&r.behind, &r.losses), store.UnhandledTypes(s.Consumer, s.Topic, owed))...)
	if err != nil {
		return err
	}
	for t, isOwed := range owed {
		if !isOwed || s.c.routeOf(t) != noHandler {
			r.takeable = append(r.takeable, t)
		}
	}
	r.at = time.Now()
	s.report.Store(r)
	if p := s.positions.Load(); p != nil && p.Epoch != registration.Epoch {
		p.endAsStale()
	}
	return nil
}

// leave makes the last report. If that fails, the replica's row expires instead.
func (s *subscription) leave(ctx context.Context) {
	if !s.started() {
		return
	}
	s.report.Store(&report{stopped: true})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = s.c.register(ctx, s.pool, s.Leave())
}

// stalledFor returns how long events have waited with none finishing, if that is too long.
func (s *subscription) stalledFor() time.Duration {
	if still, waiting := s.queue.stillFor(); still > stalledAfter && (waiting || s.pool.Waiting()) {
		return still
	}
	return 0
}

func (s *subscription) health() error {
	switch r := s.report.Load(); {
	case r == nil || r.stopped:
		return errors.New("it is not running")
	case r.err != nil:
		return fmt.Errorf("the database is failing: %w", r.err)
	case s.stalledFor() > 0:
		return fmt.Errorf("events have waited for %v, and none has finished; handlers may be hanging", s.stalledFor().Round(time.Second))
	case r.losses > 0:
		return errors.New("records were gone before it read them; see `inorder status`")
	case s.Positioned && r.behind > store.BehindAfter:
		return fmt.Errorf("it is %v behind, or cannot read the topic", r.behind.Round(time.Second))
	default:
		return s.rivalry(r.rival)
	}
}
