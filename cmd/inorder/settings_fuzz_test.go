package main

import (
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/testharness/fuzztest"
)

func FuzzDurationsAndTimes(f *testing.F) {
	for _, seed := range []string{
		"1h30m", "7 days", "1.5w", "6M", "200MS", "1µs", ".5ns", "2562047h47m16s", "106752d", "-1h", "forever", "2030-01-31t09:00:00+02:00", "",
	} {
		f.Add(seed)
	}
	// The sum is a float64, which is exact to a microsecond at the longest.
	near := func(a, b time.Duration) bool { return (a - b).Abs() <= 10*time.Microsecond }
	f.Fuzz(func(t *testing.T, text string) {
		var d time.Duration
		var err error
		fuzztest.Bounded(t, len(text), func() { d, err = parseDuration(text) })
		if quoted, _ := parseDuration(" \"" + text + "\"\r\n"); quoted != d && !strings.ContainsAny(text, `"'`) {
			t.Fatalf("%q is %v, but %v in quotes", text, d, quoted)
		}
		var kept retention
		if kept.UnmarshalText([]byte(text)) == nil && err == nil && (time.Duration(kept) != d || d < time.Minute) {
			t.Fatalf("%q is %v, and a retention of %v", text, d, time.Duration(kept))
		}
		var m, again moment
		if m.UnmarshalText([]byte(text)) == nil && err != nil {
			if err := again.UnmarshalText([]byte(m.at.Format(time.RFC3339Nano))); err == nil && !again.at.Equal(m.at) {
				t.Fatalf("%q is %v, which came back as %v", text, m.at, again.at)
			}
		}
		if err != nil {
			return
		}
		if again, err := parseDuration(d.String()); d <= 0 || err != nil || !near(again, d) {
			t.Fatalf("%q is %v, which came back as %v, %v", text, d, again, err)
		}
		if standard, err := time.ParseDuration(text); err == nil && !near(standard, d) {
			t.Fatalf("%q is %v, and %v to Go", text, d, standard)
		}
	})
}
