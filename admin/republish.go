package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/retry"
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
}

// Republish sends retained events again, to fill a consumer's gap or to feed a
// new consumer. It sends only what a relay has already published, one event of
// an aggregate at a time, in version order. A skipped event goes as its marker.
//
// It stops at an event that the broker refuses or keeps failing. Running it
// again is safe, since consumers absorb duplicates.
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
	db, closeStore, err := a.openStore(ctx)
	if err != nil {
		return result, err
	}
	defer closeStore()
	policy, err := a.policyToSend(ctx, sender, r.Topics)
	if err != nil {
		return result, err
	}
	err = db.WalkPublished(ctx, store.Selection(r.Selection), func(runs []store.Run) error {
		return readRuns(ctx, db, runs, func(queues [][]*outbox.Event) error {
			for wave := nextWave(&queues, policy); len(wave) > 0; wave = nextWave(&queues, policy) {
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
	})
	return result, err
}

// readRuns reads the runs' events, and passes them on a page at a time, as a queue for each aggregate.
func readRuns(ctx context.Context, db *store.Store, runs []store.Run, use func(queues [][]*outbox.Event) error) error {
	for len(runs) > 0 {
		page, err := db.ReadRanges(ctx, column(runs, func(r store.Run) cursor.Range {
			return cursor.Range{Aggregate: r.Aggregate, From: r.From, Through: r.Through}
		}))
		if err != nil || len(page.Rows) == 0 {
			return err
		}
		queues := make([][]*outbox.Event, page.Rows[len(page.Rows)-1].Request+1)
		for _, row := range page.Rows {
			r := &runs[row.Request]
			if row.Version == r.From { // Otherwise its predecessor was swept.
				row.PreviousID = r.PreviousID
			}
			r.From, r.PreviousID = row.Version+1, row.ID
			queues[row.Request] = append(queues[row.Request], row.Outgoing())
		}
		if err := use(queues); err != nil || !page.Full {
			return err
		}
		runs = runs[len(queues)-1:]
	}
	return nil
}

// nextWave takes the first event of each queue, and drops the queues that are empty.
func nextWave(queues *[][]*outbox.Event, policy Policy) []publish.Record {
	var wave []publish.Record
	rest := (*queues)[:0]
	for _, queue := range *queues {
		if len(queue) > 0 {
			queue[0].Outbox = policy.Outbox
			wave = append(wave, publish.Record{Topic: policy.Topics.Topic(queue[0].Aggregate.Type), Event: queue[0]})
			rest = append(rest, queue[1:])
		}
	}
	*queues = rest
	return wave
}

// These outlast an election of leaders, and not an operator's patience.
const (
	sendAttempts = 7
	sendTimeout  = 10 * time.Second
	firstResend  = 100 * time.Millisecond
	latestResend = 2 * time.Second
)

// sendAll returns nil once the broker has confirmed all the records.
func sendAll(ctx context.Context, sender publish.Sender, records []publish.Record) error {
	for attempt := 1; ; attempt++ {
		var failed []publish.Record
		for i, err := range send(ctx, sender, records) {
			if err == nil {
				continue
			}
			record := records[i]
			if attempt == sendAttempts || errors.Is(err, publish.ErrRefused) {
				return fmt.Errorf("republish version %d of %q to %s: %w", record.Event.Version, record.Event.Aggregate, record.Topic, err)
			}
			failed = append(failed, record)
		}
		if records = failed; len(records) == 0 {
			return nil
		}
		if !retry.Sleep(ctx, retry.Delay(attempt, firstResend, latestResend)) {
			return ctx.Err()
		}
	}
}

var errNoAnswer = errors.New("no answer from the broker in time")

// send returns each record's fate. A Watermill publisher may ignore the
// context, so the timeout is ours to enforce.
func send(ctx context.Context, sender publish.Sender, records []publish.Record) []error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		index int
		err   error
	}
	answers := make(chan answer, len(records))
	sender.Send(ctx, records, func(index int, err error) { answers <- answer{index, err} })

	fates := column(records, func(publish.Record) error { return errNoAnswer })
	timeout := time.NewTimer(sendTimeout)
	for open := len(records); open > 0; {
		select {
		case a := <-answers:
			fates[a.index], open = a.err, open-1
		case <-timeout.C:
			broker, ok := sender.(publish.Throttled)
			if !ok || time.Since(broker.ThrottledUntil()) >= sendTimeout {
				return fates
			}
			timeout.Reset(time.Until(broker.ThrottledUntil()) + sendTimeout)
		case <-ctx.Done():
			return fates
		}
	}
	return fates
}
