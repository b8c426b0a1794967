package ui

import (
	"fmt"
	"slices"
	"strings"
)

// pageSize is how many items a page of a list has.
const pageSize = 50

// A listing is one page of a list.
type listing[T any] struct {
	Items []T
	More  bool
}

// allButLast makes a page of what was read with the given limit, whose last item only shows that there are more.
func allButLast[T any](items []T, limit int) listing[T] {
	return listing[T]{items[:min(len(items), limit-1)], len(items) == limit}
}

func (l listing[T]) last() T { return l.Items[len(l.Items)-1] }

// controls are the links around a list.
type controls struct {
	// Choices exclude each other. Each keeps the Filters, and the link of a filter removes it.
	Choices, Filters []option
	// First and Next lead to other pages, if there are any.
	First, Next string
}

type option struct {
	Name, Value, Link string
	Current           bool
}

// choose returns which of the choices the address has for a screen, or "" for any. It gives
// the view its controls, so that whichever of the filters narrows the list is shown beside it.
func choose[S ~string](v *view, screen, noun string, choices []S, filters ...string) (S, error) {
	at := v.Address
	chosen := S(strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(at.trimmed(screen))))
	if chosen != "" && !slices.Contains(choices, chosen) {
		return "", fmt.Errorf("%.40q is not a %s; it must be empty or one of %q", at.Get(screen), noun, choices)
	}
	v.Choices = []option{{Name: "any " + noun, Link: at.next(screen, ""), Current: chosen == ""}}
	for _, choice := range choices {
		v.Choices = append(v.Choices, option{Name: spaced(choice), Link: at.next(screen, string(choice)), Current: chosen == choice})
	}
	for _, name := range filters {
		if value := at.trimmed(name); value != "" {
			v.Filters = append(v.Filters, option{Name: name, Value: value, Link: at.without(name)})
		}
	}
	if first := at.first().link(); first != at.link() {
		v.First = first
	}
	return chosen, nil
}

func spaced[S ~string](name S) string { return strings.ReplaceAll(string(name), "_", " ") }
