package store_test

import (
	"slices"
	"testing"

	"github.com/inorder/inorder/internal/store"
)

func TestTakeSplitsEveryPairOfSmallSets(t *testing.T) {
	t.Parallel()
	const bits = 7
	set := func(mask int) (versions store.Versions) {
		for v := range int64(bits) {
			if last := len(versions) - 1; mask>>v&1 == 1 && last >= 0 && versions[last].Through == v-1 {
				versions[last].Through = v
			} else if mask>>v&1 == 1 {
				versions = append(versions, store.Interval{From: v, Through: v})
			}
		}
		return versions
	}
	for a := range 1 << bits {
		for b := range 1 << bits {
			left := set(a)
			if taken := left.Take(set(b)); !slices.Equal(taken, set(a&b)) || !slices.Equal(left, set(a&^b)) {
				t.Fatalf("taking %v from %v gave %v, and left %v", set(b), set(a), taken, left)
			}
		}
	}
}
