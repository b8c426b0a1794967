package boundedjson_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/boundedjson"
)

type terse struct{ Text string }

func (*terse) MarshalText() ([]byte, error) { return []byte("terse"), nil }

type node struct{ Left, Right *node }

func TestOnlyWhatWouldBeEncodedCounts(t *testing.T) {
	long := strings.Repeat("1", 101)
	for _, value := range []any{
		long, []byte(long), json.RawMessage(long), make([]int, 101), map[string]int{long: 1},
		&struct{ Lines []map[string]any }{[]map[string]any{{"a": long[:60]}, {"b": long[:60]}}},
	} {
		if _, err := boundedjson.Marshal(value, 100); err == nil {
			t.Errorf("a long %T was encoded", value)
		}
	}
	for _, value := range []any{nil, long[:100], &terse{long}, struct {
		Left   string `json:"-"`
		hidden string
	}{long, long}} {
		if _, err := boundedjson.Marshal(value, 100); err != nil {
			t.Errorf("%T: %v", value, err)
		}
	}
}

func TestACycleIsLeftToTheEncoder(t *testing.T) {
	cycle := new(node)
	cycle.Left, cycle.Right = cycle, cycle
	if _, err := boundedjson.Marshal(cycle, 100); err == nil || !strings.Contains(err.Error(), "cycle") {
		t.Error(err)
	}
}
