package state_test

import (
	"slices"
	"testing"

	"github.com/inorder/inorder/saga/internal/state"
)

type line struct{ N int }

type old struct {
	A     int            `json:",omitempty"`
	Lines []line         `json:",omitempty"`
	Map   map[string]any `json:",omitempty"`
}

func TestUpdateKeepsWhatTheTypeLacks(t *testing.T) {
	const lines = `{"Lines":[{"N":1,"x":"one"},{"N":2,"x":"two"}]}`
	for name, c := range map[string]struct {
		stored string
		change func(*old)
		want   string
	}{
		"untouched":      {`{"New":1e2,"A":1}`, func(*old) {}, `{"New":1e2,"A":1}`},
		"field set":      {`{"A":1,"New":9007199254740993}`, func(o *old) { o.A++ }, `{"A":2,"New":9007199254740993}`},
		"field emptied":  {`{"A":1,"New":null}`, func(o *old) { o.A = 0 }, `{"New":null}`},
		"key deleted":    {`{"Map":{"a":1,"b":9007199254740993},"New":1}`, func(o *old) { delete(o.Map, "a") }, `{"Map":{"b":9007199254740993},"New":1}`},
		"element set":    {lines, func(o *old) { o.Lines[1].N = 3 }, `{"Lines":[{"N":1,"x":"one"},{"N":3,"x":"two"}]}`},
		"elements moved": {lines, func(o *old) { slices.Reverse(o.Lines) }, `{"Lines":[{"N":2,"x":"two"},{"N":1,"x":"one"}]}`},
		"first removed":  {lines, func(o *old) { o.Lines = o.Lines[1:] }, `{"Lines":[{"N":2,"x":"two"}]}`},
		"one put first":  {lines, func(o *old) { o.Lines = slices.Insert(o.Lines, 0, line{}) }, `{"Lines":[{"N":0},{"N":1,"x":"one"},{"N":2,"x":"two"}]}`},
		"other case":     {`{"a":1,"New":1}`, func(o *old) { o.A = 2 }, `{"A":2,"New":1}`},
	} {
		got, err := state.Update([]byte(c.stored), func(o *old) error {
			c.change(o)
			return nil
		})
		if err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}
