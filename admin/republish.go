package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

// Selection picks among the retained events that have been published. The zero value picks all.
type Selection struct {
	// AggregateType, if set, picks one type, and AggregateID one aggregate of it.
	AggregateType, AggregateID string
	// FromVersion, if set, leaves out earlier versions.
	FromVersion int64
	// Since and Until, if set, bound the time of the append: from Since, and before Until.
	Since, Until time.Time
}

// Republication says what to send again.
type Republication struct {
	Selection
	// Topics, if set, takes the place of the policy's topic for the types that it names.
	Topics Mapping
	// DryRun counts, and sends nothing. The sender may then be nil.
	DryRun bool
	// Progress, if set, is called after each page.
	Progress func(Republished)
}

// Republished counts the events that the broker has confirmed again.
type Republished struct {
	Events int64 `json:"events"`
	// Topics splits them by topic.
	Topics map[string]int64 `json:"topics"`
	// Swept counts the selected versions that could not be sent, because the outbox
	// no longer has them. It is known only for one aggregate, with no time range.
	Swept int64 `json:"swept"`
}

// ErrSwept means that versions which were asked for by number are not in the outbox.
var ErrSwept = errors.New("the outbox does not have all of those versions")

// Republish sends retained events again, to fill a consumer's gap or to feed a
// new consumer. It sends only what a relay has already published, one event of
// an aggregate at a time, in version order. A skipped event goes as its marker.
//
// It stops at an event that the broker refuses or keeps failing. Running it
// again is safe, since consumers absorb duplicates. If FromVersion names versions
// of an aggregate that are gone, it sends the rest and returns [ErrSwept].
func (a *Admin) Republish(ctx context.Context, sender publish.Sender, r Republication) (Republished, error) {
	result := Republished{Topics: map[string]int64{}}
	switch {
	case sender == nil && !r.DryRun:
		return result, errors.New("republish: a sender is required")
	case r.AggregateID != "" && r.AggregateType == "":
		return result, errors.New("an aggregate id needs its aggregate type")
	case !r.Until.IsZero() && !r.Until.After(r.Since):
		return result, errors.New("the time range ends before it begins")
	}
	db, err := store.Open(ctx, a.db.Pool, a.db.Schema)
	if err != nil {
		return result, err
	}
	policy, err := a.policyToSend(ctx, sender, r.Topics)
	if err != nil {
		return result, err
	}
	sendSelected := func() error {
		return db.WalkPublished(ctx, store.Selection(r.Selection), !r.DryRun, func(rows []*store.Row) error {
			for _, wave := range wavesOf(rows, policy) {
				if !r.DryRun {
					if err := sendAll(ctx, sender, wave); err != nil {
						return err
					}
				}
				for _, record := range wave {
					result.Events++
					result.Topics[record.Topic]++
				}
				if r.Progress != nil {
					r.Progress(result)
				}
			}
			return nil
		})
	}
	if r.DryRun {
		err = sendSelected()
	} else {
		err = a.audited(ctx, a.entry("republish", r.subject(), r.bounds(), ""), sendSelected)
	}
	if err == nil && r.AggregateID != "" && r.Since.IsZero() && r.Until.IsZero() {
		err = a.countSwept(ctx, r.Selection, &result)
	}
	return result, err
}

func (s Selection) subject() string {
	return cmp.Or(strings.TrimSuffix(s.AggregateType+"/"+s.AggregateID, "/"), "every aggregate")
}

func (s Selection) bounds() string {
	bounds := fmt.Sprint("from version ", max(s.FromVersion, 1))
	if !s.Since.IsZero() {
		bounds += ", since " + s.Since.UTC().Format(time.RFC3339)
	}
	if !s.Until.IsZero() {
		bounds += ", until " + s.Until.UTC().Format(time.RFC3339)
	}
	return bounds
}

func (a *Admin) countSwept(ctx context.Context, s Selection, result *Republished) error {
	histories := []store.History{{
		Aggregate: outbox.Aggregate{Type: s.AggregateType, ID: s.AggregateID}, Interval: store.Interval{From: max(s.FromVersion, 1), Through: maxVersion},
	}}
	if err := a.db.Run(ctx, store.ReadHistories(histories)); err != nil {
		return err
	}
	h := histories[0]
	gone := store.Between(h.From, h.Next-1)
	gone.Take(h.Retained)
	if s.FromVersion == 0 {
		gone.Take(h.Seeded)
	}
	for _, in := range gone {
		result.Swept += in.Through - in.From + 1
	}
	if s.FromVersion > 0 && len(gone) > 0 {
		return fmt.Errorf("%w: %d to %d of %q were swept or seeded, so a consumer that waits for them must skip them",
			ErrSwept, gone[0].From, gone[0].Through, h.Aggregate)
	}
	return nil
}

// wavesOf returns what is published for the rows. An aggregate's nth event is in the nth wave.
func wavesOf(rows []*store.Row, policy Policy) (waves [][]publish.Record) {
	earlier := map[outbox.Aggregate]int{}
	for _, row := range rows {
		event, n := row.Outgoing(), earlier[row.Aggregate]
		if earlier[row.Aggregate]++; n == len(waves) {
			waves = append(waves, nil)
		}
		event.Outbox = policy.Outbox
		waves[n] = append(waves[n], publish.Record{Topic: policy.Topics.Topic(event.Aggregate.Type), Event: event})
	}
	return waves
}
