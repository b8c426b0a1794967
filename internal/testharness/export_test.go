package testharness

// ReportLeaksAtOnce spares the wait for a goroutine that is known never to end.
func ReportLeaksAtOnce() { leakPatience = 0 }
