package relay_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
)

var errDown = errors.New("broker is down")

func TestARefusedEventBecomesADeadLetterAndHoldsOnlyItsAggregate(t *testing.T) {
	f := newFixture(t)
	var attempts atomic.Int64
	f.broker.react(func(_ context.Context, e outbox.Event) error {
		if e.Aggregate.ID == "0" && e.Version == 3 {
			attempts.Add(1)
			return fmt.Errorf("%w: \x00\xff%s", publish.ErrRefused, strings.Repeat("é", 5<<19))
		}
		return nil
	})
	f.appendMany("order", 2, 5)
	stop := f.start(relay.Config{})
	f.awaitSQL(`SELECT count(*) = 1 FROM holds WHERE reason = 'dead_letter' AND version = 3 AND through = 5 AND last_error LIKE 'refused%'`)

	// Neither a restart nor later events give it another try.
	stop()
	f.start(relay.Config{})
	f.append("0")
	f.awaitSQL(`SELECT count(*) = 1 FROM holds WHERE reason = 'dead_letter' AND through = 6`)
	f.wantVersions("0", 1, 2)
	f.wantVersions("1", upTo(5)...)
	if attempts.Load() != 5 {
		t.Errorf("%d attempts, want 5", attempts.Load())
	}
}

func TestAnOutageCountsAgainstNoEvent(t *testing.T) {
	f := newFixture(t)
	f.broker.react(func(context.Context, outbox.Event) error { return errDown })
	f.appendMany("order", 20, 3)
	f.start(relay.Config{MaxAttempts: 1})
	f.awaitSQL(`SELECT count(*) = 20 FROM holds WHERE reason = 'unavailable' AND outages > 3 AND attempts = 0`)
	f.broker.react(nil)
	f.drain()
}

func TestAFailingAggregateIsRetriedWhileItKeepsGettingEvents(t *testing.T) {
	f := newFixture(t)
	f.broker.react(func(context.Context, outbox.Event) error { return errDown })
	f.start(relay.Config{})
	testharness.Eventually(t, "three tries", func() bool {
		f.append("a")
		return f.holds(`SELECT count(*) = 1 FROM holds WHERE outages >= 3`)
	})
}

func TestPagesOfBlockedAggregatesDoNotHoldUpOthers(t *testing.T) {
	f := newFixture(t)
	f.broker.react(func(_ context.Context, e outbox.Event) error {
		if e.Aggregate.Type == "missing" {
			return errDown
		}
		return nil
	})
	f.appendMany("missing", 3*store.PageRows, 1)
	f.start(relay.Config{})
	f.awaitSQL(fmt.Sprintf(`SELECT count(*) = %d FROM holds`, 3*store.PageRows))
	f.appendIn(f.Pool, "a", 2)
	f.appendIn(f.Pool, "a", 1)
	f.awaitVersions("a", 1, 2)
	f.broker.react(nil)
	f.drain()
}

func TestAPanickingPublisherIsAnOutage(t *testing.T) {
	f := newFixture(t)
	f.broker.react(func(context.Context, outbox.Event) error { panic("boom") })
	f.append("a")
	f.start(relay.Config{})
	f.awaitSQL(`SELECT count(*) = 1 FROM holds WHERE last_error LIKE '%boom'`)
	f.broker.react(nil)
	f.drain()
}

func TestAnUnansweredEventIsSentAgain(t *testing.T) {
	f := newFixture(t)
	var calls atomic.Int64
	f.broker.hang(func(outbox.Event) bool { return calls.Add(1) == 1 })
	f.appendMany("order", 1, 2)
	f.start(relay.Config{AckTimeout: brief})
	f.drain()
}

func TestStoppingCountsNothingUnconfirmedAsSent(t *testing.T) {
	f := newFixture(t)
	var calls atomic.Int64
	f.broker.hang(func(e outbox.Event) bool { calls.Add(1); return e.Version == 2 })
	f.appendMany("order", 10, 3)
	stop := f.start(relay.Config{AckTimeout: never})
	testharness.Eventually(t, "each version 2 hangs", func() bool { return calls.Load() == 20 })
	stop()
	f.awaitSQL(`SELECT count(*) = 10 FROM cursors WHERE next_version = 2`)

	f.broker.react(nil)
	f.start(relay.Config{})
	f.drain()
}

func TestRetriesOfAnEventThatHangsDoNotUseUpTheRelay(t *testing.T) {
	f := newFixture(t)
	f.broker.hang(func(e outbox.Event) bool { return e.Aggregate.ID == "hung" })
	f.append("hung")
	f.start(relay.Config{AckTimeout: brief, MaxInFlight: 3})
	f.awaitSQL(`SELECT count(*) = 1 FROM holds WHERE outages > 3`)
	f.append("other")
	f.awaitVersions("other", 1)
}

func TestBeingStoppedIsNoEventsFailure(t *testing.T) {
	f := newFixture(t)
	ctx, stop := context.WithCancel(t.Context())
	f.broker.react(func(context.Context, outbox.Event) error {
		stop()
		return publish.ErrRefused // as a publisher that is being closed may say anything
	})
	f.append("a")
	f.check(f.newRelay(f.Pool, f.broker, relay.Config{MaxAttempts: 1}).Run(ctx))
	if !f.holds(`SELECT count(*) = 0 FROM holds`) {
		t.Error("the stop placed a hold")
	}
	f.broker.react(nil)
	f.start(relay.Config{})
	f.drain()
}

func TestAnExhaustedPoolDoesNotHoldUpTheRelay(t *testing.T) {
	f := newFixture(t)
	users := f.connect(f.URL + "&pool_max_conns=1")
	held, err := users.Acquire(t.Context())
	f.check(err)
	process := held.Conn().PgConn().PID()
	stop := f.startOn(users, relay.Config{Listen: true})
	f.appendMany("order", 30, 2)
	f.drain()
	stop()
	held.Release()

	held, err = users.Acquire(t.Context())
	f.check(err)
	defer held.Release()
	if held.Conn().PgConn().PID() != process {
		t.Error("the application's connection was replaced")
	}
}

// throttledBroker says that it is throttled for as long as that is set.
type throttledBroker struct {
	*broker
	throttled atomic.Bool
}

func (b *throttledBroker) ThrottledUntil() time.Time {
	if b.throttled.Load() {
		return time.Now().Add(time.Second)
	}
	return time.Time{}
}

func TestAThrottledBrokerIsWaitedFor(t *testing.T) {
	f := newFixture(t)
	b := &throttledBroker{broker: f.broker}
	b.throttled.Store(true)
	var cancelled, sent atomic.Int64
	f.broker.react(func(ctx context.Context, _ outbox.Event) error {
		sent.Add(1)
		<-ctx.Done()
		cancelled.Add(1)
		return ctx.Err()
	})
	f.appendMany("order", 10, 1)
	r, _ := f.runUnwatched(f.Pool, b, relay.Config{AckTimeout: 50 * time.Millisecond})
	testharness.Eventually(t, "all are sent", func() bool { return sent.Load() >= 10 })
	f.awaitRenewals() // ten timeouts on
	if seen := f.status().Relays[0]; sent.Load() != 10 || cancelled.Load() > 0 || r.Health() != nil || seen.Stalled || !seen.Throttled {
		t.Errorf("%d sent, %d cancelled, health %v, and the status has %+v", sent.Load(), cancelled.Load(), r.Health(), seen)
	}

	f.broker.react(nil)
	b.throttled.Store(false) // An answer that does not come now is given up on.
	f.drain()
}
