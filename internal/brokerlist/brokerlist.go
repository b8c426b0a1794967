// Package brokerlist reads lists of brokers as people type them.
package brokerlist

import (
	"strings"
	"unicode"
)

// Split returns the addresses in entries, each of which may hold several, separated by commas or white space.
func Split(entries ...string) []string {
	return strings.FieldsFunc(strings.Join(entries, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
