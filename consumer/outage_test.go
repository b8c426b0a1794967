package consumer_test

import (
	"context"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// proxied returns a pool whose connections the test can break, and a count of its dials.
func (f *fixture) proxied() (*pgxpool.Pool, *testharness.Proxy, *atomic.Int64) {
	address, err := url.Parse(f.URL)
	f.must(err)
	proxy := testharness.NewProxy(f.t, address.Host)
	address.Host = proxy.Addr()
	var dials atomic.Int64
	pool := f.pool(address.String(), func(c *pgxpool.Config) {
		c.ConnConfig.TLSConfig, c.ConnConfig.Fallbacks = nil, nil
		c.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	})
	f.t.Cleanup(proxy.Refuse) // Or the pool waits for silent connections.
	return pool, proxy, &dials
}

func TestLostCommitReplyHasOneEffect(t *testing.T) {
	f := setUp(t)
	f.forbidParking()
	pool, proxy, _ := f.proxied()
	var calls atomic.Int64
	in := f.feed(f.consumerOn(pool, noRetries, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		calls.Add(1)
		proxy.LoseNextCommitReply()
		return record(ctx, tx, e)
	}))
	in.deliver(event("a", 1), event("a", 2), event("a", 3))
	f.wantEffects("a", ids("a", 3)...)
	equal(t, "calls", 3, calls.Load())
	if proxy.LostCommitReplies() == 0 {
		t.Fatal("no reply was lost")
	}
}

func TestOutageParksDropsAndCountsNothing(t *testing.T) {
	f := setUp(t)
	pool, proxy, dials := f.proxied()
	g := newGate(t)
	in := f.feed(f.consumerOn(pool, noRetries, g.holding("a2")))
	in.deliver(event("a", 1))
	sent := in.send(event("a", 2), event("a", 3))
	testharness.Receive(t, g.reached)

	proxy.Refuse()
	g.open()
	sent = append(sent, in.send(event("b", 1))...)
	before := dials.Load()
	testharness.Eventually(t, "many tries", func() bool { return dials.Load() > before+12 })
	wantUnacked(t, sent...)

	proxy.Restore()
	awaitAcks(t, sent...)
	f.wantEffects("a", ids("a", 3)...)
	f.wantEffects("b", "b1")
	f.wantParked()
}

func TestSilentConnectionsAreLeftForNewOnes(t *testing.T) {
	for _, when := range []string{"before the step", "during the handler", "before the commit"} {
		t.Run(when, func(t *testing.T) {
			f := setUp(t)
			pool, proxy, _ := f.proxied()
			var c *consumer.Consumer
			var silenced atomic.Bool
			silence := func(now string) {
				if now == when && !silenced.Swap(true) {
					proxy.Silence()
					c.SetTimeout(patient.Timeout)
				}
			}
			config := consumer.Config{Timeout: 2 * time.Second, RetryDelay: time.Hour}
			c = f.consumerOn(pool, config, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
				silence("during the handler")
				defer silence("before the commit")
				return record(ctx, tx, e)
			})
			c.SetDBTimeout(2 * time.Second)
			in := f.feed(c)
			if when != "during the handler" {
				c.SetTimeout(patient.Timeout) // The server still ends the old session by the first one.
			}
			silence("before the step")
			// The old session keeps the cursor's lock until the server ends it.
			in.deliver(event("a", 1), event("a", 2))
			f.wantEffects("a", "a1", "a2")
			f.wantParked()
		})
	}
}
