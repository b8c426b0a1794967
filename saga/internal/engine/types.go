package engine

import "github.com/inorder/inorder/saga/internal/state"

// Types is what a plan keeps of its author's Go types.
type Types struct {
	// Readable checks stored JSON: the saga's state under "", and an Each's elements under its name.
	Readable map[string]func(stored []byte) error
	// Signals holds the form of each signal that the saga takes, by the signal's name,
	// and that of each answer that it records, by [AnswerTo].
	Signals map[string]*state.Form
}

// NewTypes returns Types to fill in.
func NewTypes() Types {
	return Types{Readable: map[string]func([]byte) error{}, Signals: map[string]*state.Form{}}
}

// AnswerTo returns a name that no signal can have, for a step's reply or result.
func AnswerTo(step string) string { return "@" + step }
