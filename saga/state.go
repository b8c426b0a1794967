package saga

// Dropped declares that a field of the state is no longer wanted. An engine
// leaves alone a saga whose state has a field that its code lacks, so keep the
// field's name with this type until such sagas have finished:
//
//	Coupon saga.Dropped `json:",omitzero"`
//
// What was stored in the field stays there, for a rollback to find.
type Dropped struct{}

// MarshalJSON returns null, which any earlier type of the field can read.
func (Dropped) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// UnmarshalJSON accepts anything.
func (*Dropped) UnmarshalJSON([]byte) error { return nil }
