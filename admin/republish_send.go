package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/publish"
)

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
