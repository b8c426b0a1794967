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

// pageOf makes a page of items that were read with a limit one above its size. The extra item only shows that there are more.
func pageOf[T any](items []T, limit int) listing[T] {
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

// choose returns the choice that the address makes for a screen, as "gap" in "?holds=gap", or "" for any.
// It also fills in the view's controls: a link for each choice, and one for each filter that the address sets.
func choose[S ~string](v *view, screen, noun string, choices []S, filters ...string) (S, error) {
	at := v.Address
	chosen := S(strings.NewReplacer(" ", "_", "-", "_").Replace(strings.ToLower(at.trimmed(screen))))
	if chosen != "" && !slices.Contains(choices, chosen) {
		return "", fmt.Errorf("%.40q is not a %s; it must be empty or one of %q", at.Get(screen), noun, choices)
	}
	v.Choices = []option{{Name: "any " + noun, Link: at.with(screen, ""), Current: chosen == ""}}
	for _, choice := range choices {
		v.Choices = append(v.Choices, option{Name: spaced(choice), Link: at.with(screen, string(choice)), Current: chosen == choice})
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
