package misspelling

import (
	"strings"
	"testing"
)

func TestSlipsAreAlikeAndOtherWordsAreNot(t *testing.T) {
	for want, pairs := range map[bool][]string{
		true:  {"order orders", "job jobs", "order Order", "order oder", "order odrer", "order ordar", "OrderPlaced order_placed", "Canceled Cancelled"},
		false: {"order order", "cart card", "Locked Unlocked", "PlacedV1 PlacedV2", "Placed Placed2", "Placed Paid", "order ", "a b"},
	} {
		for _, pair := range pairs {
			if a, b, _ := strings.Cut(pair, " "); alike(a, b) != want || alike(b, a) != want {
				t.Errorf("alike(%q, %q) is not %v both ways", a, b, want)
			}
		}
	}
}
