package consumer

import "time"

// SetDBTimeout shortens the wait for a silent connection.
func (c *Consumer) SetDBTimeout(d time.Duration) { c.direct.Patience = d }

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
