// Package misspelling finds handlers that wait for a type whose name was mistyped.
//
// A type that never comes may be another service's, and one that nothing handles
// may be of no interest. It takes both, under nearly one name, to raise suspicion.
package misspelling

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

// Find returns an error for each suspect handler of the consumers, or of all if
// consumers is nil. It knows of the given types, and of those that each consumer has met.
func Find(ctx context.Context, db store.Runner, consumers []string, published []store.EventType) (suspects, err error) {
	var types []consumerType
	if err := db.Run(ctx, pg.Collect(&types, pgx.RowToStructByPos, store.ListConsumerTypes())); err != nil {
		return nil, err
	}
	byConsumer := map[string][]consumerType{}
	for _, t := range types {
		byConsumer[t.Consumer] = append(byConsumer[t.Consumer], t)
	}
	var lines []string
	for consumer, types := range byConsumer {
		if consumers == nil || slices.Contains(consumers, consumer) {
			lines = append(lines, find(consumer, types, slices.Clone(published))...)
		}
	}
	if len(lines) == 0 {
		return nil, nil
	}
	slices.Sort(lines)
	return errors.New(strings.Join(slices.Compact(lines), "\n")), nil
}

// consumerType is a row of [store.ListConsumerTypes].
type consumerType struct {
	Consumer string
	store.EventType
	State     string
	Passed    int64
	Met, Gone bool
}

func find(consumer string, types []consumerType, existing []store.EventType) (lines []string) {
	var handlers, declared []store.EventType
	for _, t := range types {
		if t.State == "handled" {
			handlers = append(handlers, t.EventType)
		}
		if t.State != "passed" {
			declared = append(declared, t.EventType)
		}
		if t.Met {
			existing = append(existing, t.EventType)
		}
	}
	has := func(types []store.EventType, aggregate string) bool {
		return slices.ContainsFunc(types, func(t store.EventType) bool { return t.Aggregate == aggregate })
	}
	for _, handled := range handlers {
		for _, other := range existing {
			whole := store.EventType{Aggregate: other.Aggregate}
			switch {
			case alike(handled.Aggregate, other.Aggregate) && !has(existing, handled.Aggregate) && !has(declared, other.Aggregate):
				lines = append(lines, fmt.Sprintf(`consumer %s handles the aggregate type %q, which it has never met, and not %q, which is published: correct the name, or call Ignore(%[3]q, "")`,
					consumer, handled.Aggregate, other.Aggregate))
			case handled.Aggregate == other.Aggregate && alike(handled.Event, other.Event) &&
				!slices.Contains(existing, handled) && !slices.Contains(declared, other) && !slices.Contains(declared, whole):
				lines = append(lines, fmt.Sprintf(`consumer %s handles the event type %q, and passes over %q: correct the name, or call Ignore(%q, %[3]q)`,
					consumer, handled.Event, other.Event, other.Aggregate))
			}
		}
	}
	return lines
}

// shortest is the length from which a name that is one letter off is more likely a slip than another word.
const shortest = 5

// alike reports whether two names differ only in case and punctuation, and by one
// letter that is added, changed or swapped with the next. Digits tell versions apart.
func alike(one, other string) bool {
	a, b := fold(one), fold(other)
	if one == other || len(a) == 0 || len(b) == 0 {
		return false
	}
	long := max(len(a), len(b)) >= shortest
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	rest := string(a) + string(b)
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return rest == "" || rest == "s" || long && !strings.ContainsFunc(rest, unicode.IsDigit) && (swapped || len(a) <= 1 && len(b) <= 1)
}

func fold(name string) []rune {
	return slices.DeleteFunc([]rune(strings.ToLower(name)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
