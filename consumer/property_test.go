package consumer_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// A failure prints its seed, for -rapid.seed.
func TestEffectsAreOnceAndInOrderHoweverEventsArrive(t *testing.T) {
	shared := setUp(t)
	var run int
	rapid.Check(t, func(t *rapid.T) {
		f := &fixture{DB: shared.DB, t: t, operator: shared.operator}
		run++
		config := consumer.Config{Name: fmt.Sprint("run", run), RetryDelay: time.Millisecond, MaxRetryDelay: time.Millisecond}

		var mu sync.Mutex
		failures, lengths := map[string]int{}, map[string]int64{}
		var arrivals []outbox.Event
		for i := range rapid.IntRange(1, 4).Draw(t, "aggregates") {
			id := fmt.Sprint(run, "-", i, "-")
			lengths[id] = rapid.Int64Range(1, 6).Draw(t, "versions")
			for version := range lengths[id] {
				e := event(id, version+1)
				failures[e.ID] = rapid.SampledFrom([]int{0, 0, 0, 1, 3}).Draw(t, "failures")
				for range rapid.IntRange(1, 3).Draw(t, "copies") {
					arrivals = append(arrivals, e)
				}
			}
		}
		flaky := func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
			err := record(ctx, tx, e)
			mu.Lock()
			defer mu.Unlock()
			if failures[e.ID]--; failures[e.ID] >= 0 {
				return errBoom
			}
			return err
		}

		replicas := make([]*feed, rapid.IntRange(1, 3).Draw(t, "replicas"))
		for i := range replicas {
			config.MaxBatch = rapid.IntRange(1, 8).Draw(t, "max batch")
			c := f.consumerOn(f.Pool, config, nil)
			if rapid.Bool().Draw(t, "batched") {
				c.HandleBatch("order", "", each(flaky))
			} else {
				c.Handle("order", "", flaky)
			}
			replicas[i] = f.feed(c)
		}

		var sent []*message.Message
		for _, e := range rapid.Permutation(arrivals).Draw(t, "arrivals") {
			sent = append(sent, replicas[rapid.IntRange(0, len(replicas)-1).Draw(t, "replica")].send(e)...)
			if rapid.Bool().Draw(t, "pause") {
				awaitAcks(t, sent...)
			}
		}
		awaitAcks(t, sent...)
		for id, length := range lengths {
			f.awaitEffects(id, ids(id, length)...)
		}
		// A duplicate that meets a slow retry is shelved, and dropped only at its next try.
		testharness.Eventually(t, "no event left parked", func() bool {
			left, err := f.operator.Parked(ctx, consumer.ParkedQuery{Consumer: config.Name})
			f.must(err)
			return len(left) == 0
		})
	})
}
