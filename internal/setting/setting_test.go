package setting_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/setting"
)

func TestADurationIsDefaultedKeptOrRefusedByName(t *testing.T) {
	for _, c := range []struct {
		given, least time.Duration
		want         string
	}{
		{0, time.Minute, "1h0m0s"},
		{time.Minute, time.Minute, "1m0s"},
		{30, time.Millisecond, "Wait is 30ns; did you mean 30*time.Second? It must be at least 1ms"},
		{30, time.Minute, "Wait is 30ns; did you mean 30*time.Hour? It must be at least 1m0s"},
		{time.Second, time.Minute, "Wait is 1s; it must be at least 1m0s"},
		{-time.Second, 0, "Wait is -1s; it cannot be negative"},
	} {
		err := setting.Duration("Wait", &c.given, time.Hour, c.least)
		if got := outcome(c.given, err); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestACountIsDefaultedKeptOrRefusedByName(t *testing.T) {
	for given, want := range map[int]string{0: "4", 1: "1", -1: "Workers is -1; it must be at least 1"} {
		err := setting.Count("Workers", &given, 4, 1)
		if got := outcome(given, err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func outcome[T any](value T, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(value)
}

func TestANameThatNoTopicCanHaveIsRefused(t *testing.T) {
	for value, ok := range map[string]bool{"shop.Order-v_2": true, "": false, "my order": false, `"order"`: false, "order*": false, "..": false, "__x": false} {
		if err := setting.Topic("Topic", value); (err == nil) != ok {
			t.Errorf("%q: %v", value, err)
		}
	}
}
