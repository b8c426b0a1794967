// Package lockorder puts the events of one call in the order that keeps two such
// calls from deadlocking.
package lockorder

import (
	"cmp"
	"slices"
)

// Key is what an append locks. Its Version is zero for the aggregate's next one.
type Key struct {
	Type, ID string
	Version  int64
}

func (k Key) compareAggregate(other Key) int {
	return cmp.Or(cmp.Compare(k.Type, other.Type), cmp.Compare(k.ID, other.ID))
}

// Sort orders events by aggregate, and those with given versions by version. It
// changes no version that an event gets.
func Sort[E any](events []E, key func(E) Key) {
	slices.SortStableFunc(events, func(a, b E) int { return key(a).compareAggregate(key(b)) })
	// An event without a version is numbered after those before it, so none may pass it.
	for start := 0; start < len(events); {
		first, end := key(events[start]), start
		for end < len(events) && key(events[end]).Version != 0 && key(events[end]).compareAggregate(first) == 0 {
			end++
		}
		slices.SortStableFunc(events[start:end], func(a, b E) int { return cmp.Compare(key(a).Version, key(b).Version) })
		start = max(end, start+1)
	}
}
