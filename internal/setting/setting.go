// Package setting fills in the defaults of a config's fields, and refuses by
// name the values that can never work.
package setting

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Duration sets a zero field to def. It refuses a value under least, which is
// most often a number without its unit: Retention: 30 is 30 ns.
func Duration(name string, field *time.Duration, def, least time.Duration) error {
	switch d := *field; {
	case d == 0:
		*field = def
	case d < 0:
		return fmt.Errorf("%s is %v; it cannot be negative", name, d)
	case d < least && d < time.Millisecond:
		return fmt.Errorf("%s is %v; did you mean %d*%s? It must be at least %v", name, d, d, unitFor(d, least), least)
	case d < least:
		return fmt.Errorf("%s is %v; it must be at least %v", name, d, least)
	}
	return nil
}

// unitFor names a unit in which the bare number n reaches least.
func unitFor(n, least time.Duration) string {
	if float64(n) >= least.Seconds() {
		return "time.Second"
	}
	return "time.Hour"
}

// Count sets a zero field to def, and refuses a value under least.
func Count[N ~int | ~int32 | ~int64](name string, field *N, def, least N) error {
	switch n := *field; {
	case n == 0:
		*field = def
	case n < least:
		return fmt.Errorf("%s is %d; it must be at least %d", name, n, least)
	}
	return nil
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Topic refuses what is no name for a topic. An aggregate type has the same rules.
func Topic(name, value string) error {
	if !topicName.MatchString(value) || value == "." || value == ".." || strings.HasPrefix(value, "__") {
		return fmt.Errorf(`%s is %.260q; it must be 1 to 249 letters, digits, ".", "_" and "-", not starting with "__"`, name, value)
	}
	return nil
}
