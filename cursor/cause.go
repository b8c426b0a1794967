package cursor

// Cause is why a consumer has parked an event.
type Cause string

const (
	// CauseGap waits for an earlier version, which is missing or parked itself.
	CauseGap Cause = "gap"
	// CauseFailed is retried with back-off until it succeeds or an operator skips it.
	CauseFailed Cause = "failed"
	// CauseFork contradicts what was applied, and waits for an operator.
	CauseFork Cause = "fork"
	// CauseUnhandled waits for a replica that has its handler, or for its type to be given up.
	CauseUnhandled Cause = "unhandled"
	// CauseConflict comes from another outbox than its aggregate's earlier events, and waits for an operator.
	CauseConflict Cause = "conflict"
)

// Causes returns every cause.
func Causes() []Cause {
	return []Cause{CauseGap, CauseFailed, CauseFork, CauseUnhandled, CauseConflict}
}
