package cursor

// Hold says that an aggregate has events which a relay has seen but not
// published. It holds up that aggregate and no other.
type Hold struct {
	// Through is the highest version owed. It only rises.
	Through int64
	// Reason is why the version at the cursor has not gone out.
	Reason Reason
	// Attempts counts the broker's refusals of that version.
	Attempts int
	// Outages counts its other failures. They only lengthen the back-off.
	Outages int
	// LastError is the text of the latest failure.
	LastError string
}

// Reason is why an aggregate is held.
type Reason string

// The reasons for a hold.
const (
	// Behind means that nothing is wrong: the events wait for their turn.
	Behind Reason = "behind"
	// Gap means that the next version has not been committed, though a later one has.
	Gap Reason = "gap"
	// Unavailable means that the broker, partition or topic did not take the event.
	Unavailable Reason = "unavailable"
	// Refused means that the broker refused the event itself, and attempts remain.
	Refused Reason = "refused"
	// DeadLetter means that no attempts remain. An operator retries or skips it.
	DeadLetter Reason = "dead_letter"
)
