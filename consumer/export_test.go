package consumer

import "time"

// SetDBTimeout shortens the wait for a silent connection.
func (c *Consumer) SetDBTimeout(d time.Duration) { c.dbTimeout = d }

// SetChainFor lengthens chains, so that a loaded machine does not end them.
func (c *Consumer) SetChainFor(d time.Duration) { c.chainFor = d }
