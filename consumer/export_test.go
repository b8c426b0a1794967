package consumer

import "time"

// SetDBTimeout shortens the wait for a silent connection.
func (c *Consumer) SetDBTimeout(d time.Duration) { c.direct.Patience = d }

// SetTimeout changes Config.Timeout for later calls, so that a short one need not bound work that is to succeed.
// Call it from the only running handler, or while there is none.
func (c *Consumer) SetTimeout(d time.Duration) { c.config.Timeout = d }

// SetChainFor lengthens chains, so that a loaded machine does not end them.
func (c *Consumer) SetChainFor(d time.Duration) { c.direct.ChainFor = d }

// SetStopGrace shortens the time that running handlers get.
func (c *Consumer) SetStopGrace(d time.Duration) { c.stopGrace = d }

// AwaitsConnection reports whether an event of the first topic is through the middleware, and has no connection yet.
func (c *Consumer) AwaitsConnection() bool { return c.subscriptions[0].pool.Waiting() }

// Queued returns how many of the first topic's events are unfinished.
func (c *Consumer) Queued() int {
	q := c.subscriptions[0].queue
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.count
}
