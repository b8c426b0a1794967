package state_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/testharness/fuzztest"
	"github.com/inorder/inorder/saga/internal/state"
)

// differsOnlyInCase finds two names that encoding/json reads into one field, so that one of them must be lost.
func differsOnlyInCase(value any) (found bool) {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, differsOnlyInCase)
	case map[string]any:
		for name, inner := range value {
			found = found || differsOnlyInCase(inner)
			for other := range value {
				found = found || name != other && strings.EqualFold(name, other)
			}
		}
	}
	return found
}

func FuzzAnUpdateIsReadBackAndKeepsUnknownFields(f *testing.F) {
	f.Add(`{"A":1,"New":9007199254740993,"Lines":[{"N":1,"x":"one"}],"Map":{"a":[1]}}`, 2)
	f.Add(`{"a":1,"lines":[{"n":1}],"New":null}`, 0)
	f.Add(`null`, 1)
	f.Fuzz(func(t *testing.T, stored string, a int) {
		value, err := state.Decode[any]([]byte(stored))
		if err != nil || differsOnlyInCase(value) {
			return
		}
		indented, _ := json.MarshalIndent(value, " ", " ") // As it might be after an edit by hand.
		stored = " " + string(indented)
		var want old
		var updated []byte
		fuzztest.Bounded(t, len(stored), func() {
			updated, err = state.Update([]byte(stored), func(o *old) error {
				o.A, o.Lines = a, append(o.Lines, line{a})
				want = *o
				return nil
			})
		})
		if err != nil {
			return
		}
		got, err := state.Decode[old](updated)
		if len(got.Map)+len(want.Map) == 0 {
			got.Map = want.Map
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s reads as %+v, %v; want %+v", updated, got, err, want)
		}
		before, _ := state.Decode[map[string]any]([]byte(stored))
		if after, _ := state.Decode[map[string]any](updated); !reflect.DeepEqual(before["New"], after["New"]) {
			t.Fatalf("%s lost a field of %s", updated, stored)
		}
	})
}
