package consumer

import "time"

// SetDBTimeout shortens the wait for a silent connection.
func (c *Consumer) SetDBTimeout(d time.Duration) { c.dbTimeout = d }
