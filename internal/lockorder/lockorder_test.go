package lockorder_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/internal/lockorder"
)

func TestNoGivenVersionPassesAnEventThatIsStillToBeNumbered(t *testing.T) {
	at := func(id string, version int64) lockorder.Key {
		return lockorder.Key{Type: "order", ID: id, Version: version}
	}
	got := []lockorder.Key{at("b", 5), at("a", 9), at("b", 4), at("b", 0), at("b", 2), at("c", 0), at("b", 1)}
	lockorder.Sort(got, func(k lockorder.Key) lockorder.Key { return k })
	want := []lockorder.Key{at("a", 9), at("b", 4), at("b", 5), at("b", 0), at("b", 1), at("b", 2), at("c", 0)}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
