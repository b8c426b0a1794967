package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

// ErrBadSearch means that a text cannot be an id, a part of one, or a label.
var ErrBadSearch = errors.New("cannot search")

// Subject is what a [Timeline] is about. With a Type it is one aggregate. With none it is all that
// has the id: aggregates of any type, and a saga, which may be another database's.
type Subject struct {
	Type string `json:"type,omitempty"`
	ID   string `json:"id"`
}

// Match is an id that a search found.
type Match struct {
	Subject
	// Exact means that the text was this id.
	Exact bool `json:"exact"`
	// AggregateTypes are those of the aggregates that have the id, and Saga is whether a saga does.
	AggregateTypes []string `json:"aggregate_types"`
	Saga           bool     `json:"saga"`
	// Label is the name=value by which the saga was found, if it was.
	Label string `json:"label,omitempty"`

	fit fit
}

// Kinds says what has the id, as in "saga, mail".
func (m Match) Kinds() string {
	kinds := m.AggregateTypes
	if m.Label != "" {
		kinds = append([]string{"saga with " + m.Label}, kinds...)
	} else if m.Saga {
		kinds = append([]string{"saga"}, kinds...)
	}
	return strings.Join(kinds, ", ")
}

// fit is how well an id fits a text. Less is better.
type fit int

const (
	asGiven fit = iota
	asTidied
	byLabel
	withoutPrefix
	inPart
)

// Results is what a search found.
type Results struct {
	// Matches are at most 20, the best first. More means that there are others.
	Matches []Match `json:"matches"`
	More    bool    `json:"more"`
	// Partial means that a table was too large to read whole. No aggregate or saga of this database was
	// missed by its id, by the beginning of that, or by a label. By the middle of its id, one may have been.
	Partial bool `json:"partial"`
}

// Best returns the match that fits better than any other, if there is one.
func (r Results) Best() (Subject, bool) {
	if len(r.Matches) == 0 || len(r.Matches) > 1 && r.Matches[0].fit == r.Matches[1].fit {
		return Subject{}, false
	}
	return r.Matches[0].Subject, true
}

const (
	listedMatches = 20
	// maxSearchBytes has room for the longest type and id.
	maxSearchBytes = 2048
)

// Search finds aggregates and sagas by a text as people paste it: an id, a type and an id, a part of an id,
// a label's value, or name=value. It looks for parts only if nothing else matches. In a participant's
// database it finds the sagas whose commands have come there. Its work is bounded, whatever the size of the tables.
func (a *Admin) Search(ctx context.Context, text string) (Results, error) {
	q, err := parseQuery(text)
	if err != nil {
		return Results{}, err
	}
	const most = listedMatches + 1
	var f store.Finds
	statements := []pg.Statement{f.WithID(q.ids), f.CommandingWithID(q.ids), f.WithLabel("", q.tidied, most)}
	if name, value, paired := strings.Cut(q.tidied, "="); paired && unwrap(name) != "" {
		statements = append(statements, f.WithLabel(unwrap(name), unwrap(value), most))
	}
	if err := a.db.Run(ctx, statements...); err != nil {
		return Results{}, err
	}
	if results := q.rank(f); len(results.Matches) > 0 {
		return results, nil
	}
	err = a.db.Run(ctx, f.AfterAnyPrefix(q.tidied), f.Beginning(q.tidied, most), f.Containing(q.tidied, most), f.CommandingContaining(q.tidied, most))
	return q.rank(f), err
}

// A query is the readings of a text.
type query struct {
	given, tidied string
	// typed is the text as a type and an id, if it can be read so.
	typed Subject
	// ids are all the ids that it may be.
	ids []string
}

var typeAndID = regexp.MustCompile(`(?s)^["']?([a-zA-Z0-9._-]+)["']?[/:\s](.+)$`)

func parseQuery(text string) (query, error) {
	q := query{given: text, tidied: cmp.Or(unwrap(text), strings.TrimSpace(text))}
	switch {
	case len(text) > maxSearchBytes:
		return q, fmt.Errorf("%w for %d bytes; the limit is %d", ErrBadSearch, len(text), maxSearchBytes)
	case !pg.IsText(text):
		return q, fmt.Errorf("%w for what is not UTF-8, or has a NUL", ErrBadSearch)
	case q.tidied == "":
		return q, fmt.Errorf("%w for nothing; give an id, a part of one, or a label", ErrBadSearch)
	}
	q.ids = []string{text, strings.TrimSpace(text), q.tidied, strings.ToLower(q.tidied), strings.ToUpper(q.tidied)}
	if parts := typeAndID.FindStringSubmatch(q.tidied); parts != nil {
		q.typed = Subject{parts[1], unwrap(parts[2])}
		q.ids = append(q.ids, q.typed.ID)
	}
	return q, nil
}

// unwrap takes away what comes along when an id is copied from a log, a message or a sentence.
func unwrap(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.In(r, unicode.White_Space, unicode.Cf, unicode.Quotation_Mark) || strings.ContainsRune("`\\#,;:.()<>[]", r)
	})
}

var wordsOnly = regexp.MustCompile(`^\D*$`)

// fit returns false for a row that is no match: one that has the id of typed, and another type.
func (q query) fit(row store.Found) (_ Subject, _ fit, matches bool) {
	id, tidied := strings.ToLower(row.ID), strings.ToLower(q.tidied)
	prefix, ends := strings.CutSuffix(id, tidied)
	all := Subject{ID: row.ID}
	switch {
	case row.ID == q.given:
		return all, asGiven, true
	case id == tidied || row.ID == strings.TrimSpace(q.given):
		return all, asTidied, true
	case row.Label != "":
		return all, byLabel, true
	case row.ID == q.typed.ID && strings.EqualFold(cmp.Or(row.Type, "saga"), q.typed.Type):
		return Subject{row.Type, row.ID}, asTidied, true
	case ends && wordsOnly.MatchString(prefix):
		return all, withoutPrefix, true
	}
	return all, inPart, strings.Contains(id, tidied)
}

// rank gathers the rows by id, the best first.
func (q query) rank(f store.Finds) Results {
	matches, places := []Match{}, map[Subject]int{}
	for _, row := range f.Rows {
		subject, fit, ok := q.fit(row)
		if !ok {
			continue
		}
		if _, met := places[subject]; !met {
			places[subject] = len(matches)
			matches = append(matches, Match{Subject: subject, Exact: fit <= asTidied, AggregateTypes: []string{}, fit: fit})
		}
		m := &matches[places[subject]]
		if row.Type == "" {
			m.Saga, m.Label = true, cmp.Or(m.Label, row.Label)
		} else if !slices.Contains(m.AggregateTypes, row.Type) {
			m.AggregateTypes = append(m.AggregateTypes, row.Type)
		}
	}
	slices.SortFunc(matches, func(a, b Match) int {
		return cmp.Or(cmp.Compare(a.fit, b.fit), cmp.Compare(len(a.ID), len(b.ID)), strings.Compare(a.ID, b.ID))
	})
	return Results{
		Matches: matches[:min(len(matches), listedMatches)], More: len(matches) > listedMatches,
		Partial: f.Partial && (len(matches) == 0 || !matches[0].Exact),
	}
}
