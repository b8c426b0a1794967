// Package cursor makes every decision about order, free of I/O, clocks and
// randomness. [Cursor.Gate] is the expected-next-version rule, which relays and
// consumers share. A relay applies it through a [Window], and places a [Hold]
// where it cannot follow the rule yet.
package cursor

// Cursor is how far an aggregate has got. The zero value expects version 1.
type Cursor struct {
	// Next is the version whose turn it is.
	Next int64
	// LastID is the id of the event before Next, if that is known.
	LastID string
}

// Verdict says where a version stands against a cursor.
type Verdict int

// The verdicts of [Cursor.Gate].
const (
	// Passed versions have had their turn.
	Passed Verdict = iota
	// Due is the one version that may go now.
	Due
	// Early versions must wait for those before them.
	Early
)

// Gate says whether it is version's turn.
func (c Cursor) Gate(version int64) Verdict {
	switch next := max(c.Next, 1); {
	case version < next:
		return Passed
	case version > next:
		return Early
	}
	return Due
}
