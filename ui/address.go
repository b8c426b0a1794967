package ui

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/pg"
)

// maxValue bounds each value of an address. It is more than any id.
const maxValue = 2048

// An address is the query of a URL. It alone says which screen is shown, and with what.
type address struct{ url.Values }

func parseAddress(query string) (address, error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return address{}, fmt.Errorf("the address cannot be read: %w", err)
	}
	for name := range values {
		if value := values.Get(name); len(value) > maxValue || !pg.IsText(value) {
			return address{}, fmt.Errorf("the value of %.40q must be text of at most %d bytes", name, maxValue)
		}
	}
	return address{values}, nil
}

func (a address) trimmed(name string) string { return strings.TrimSpace(a.Get(name)) }

// first returns the address of the first page of a list.
func (a address) first() address {
	values := maps.Clone(a.Values)
	maps.DeleteFunc(values, func(name string, _ []string) bool { return strings.HasPrefix(name, "after") })
	return address{values}
}

func (a address) link() string { return "?" + a.Encode() }

// with returns the link to the same list, from its start, with each name set to the value after it.
func (a address) with(pairs ...string) string {
	to := a.first()
	for pair := range slices.Chunk(pairs, 2) {
		to.Set(pair[0], pair[1])
	}
	return to.link()
}

// without returns the link to the same list, from its start, with one filter less.
func (a address) without(name string) string {
	to := a.first()
	to.Del(name)
	return to.link()
}
