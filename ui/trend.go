package ui

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

const (
	// plotSpan is how far back the plots go.
	plotSpan = 10 * time.Minute
	// countedAppends bounds the rows read to count what is new since the last sample.
	countedAppends = 20_000
)

// A sample is one point of each plot.
type sample struct {
	at           time.Time
	backlog, lag float64
	// follows means that the sample before this one is recent, so that the rates could be worked out.
	follows             bool
	appended, published float64
	estimated           bool
}

// A trend is the recent samples. The database keeps no history, so it has them
// only from while a page was open.
type trend struct {
	samples []sample
	// The last sample's snapshot, and the sequence number of its newest event.
	snapshot store.Snapshot
	newest   int64
}

// extend adds a sample for a backlog that has just been read.
func (t *trend) extend(ctx context.Context, db pg.DB, backlog admin.Backlog) error {
	s := sample{at: time.Now(), backlog: float64(backlog.Events), lag: backlog.OldestSeconds}
	var last sample
	if len(t.samples) > 0 {
		last = t.samples[len(t.samples)-1]
	}
	var (
		snapshot         store.Snapshot
		newest, appended int64
	)
	err := db.Run(ctx, store.ReadSnapshot(&snapshot), store.NewestSequence(&newest))
	if s.follows = s.at.Sub(last.at) < 2*staleAfter; s.follows && err == nil {
		err = db.Run(ctx, store.CountAppended(t.snapshot, snapshot, countedAppends, &appended))
	}
	if err != nil {
		return err
	}
	if s.estimated = backlog.Estimated; appended == countedAppends && t.newest > 0 {
		// There were too many to count, so the sequence gives an estimate. It is not exact: connections take numbers in blocks.
		appended, s.estimated = max(appended, newest-t.newest), true
	}
	if s.follows {
		seconds := s.at.Sub(last.at).Seconds()
		s.appended = float64(appended) / seconds
		s.published = max(s.appended-(s.backlog-last.backlog)/seconds, 0)
	}
	t.snapshot, t.newest = snapshot, newest
	t.samples = append(slices.DeleteFunc(t.samples, func(old sample) bool { return s.at.Sub(old.at) > plotSpan }), s)
	return nil
}
