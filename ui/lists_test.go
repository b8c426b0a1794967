package ui

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/ui/internal/scene"
)

// pageThrough follows a list to its end, and returns the key of each item and the size of each page.
func pageThrough(t *testing.T, page http.Handler, query string) (keys []string, sizes []int) {
	t.Helper()
	for {
		source := await(t, page, query, `class="item `)
		found := all(source, `<li data-key="([^"]*)" class="item `)
		keys, sizes = append(keys, found...), append(sizes, len(found))
		if has, want := strings.Contains(source, "First page"), len(sizes) > 1; has != want {
			t.Errorf("page %d links to the first: %v, want %v", len(sizes), has, want)
		}
		if !strings.Contains(source, "Next page") {
			return keys, sizes
		}
		query = link(t, source, "Next page")
	}
}

func TestHoldsAndParkedEventsArePagedThrough(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	var held, billing, mail []string
	for i := range pageSize + 1 {
		id := fmt.Sprintf("%02d &+#é ", i)
		s.Append(id, "Placed", 3)
		s.Park("billing", id, consumer.Gap)
		held, billing = append(held, " order/"+id+" "), append(billing, "billing order/"+id+" ")
		if i < pageSize-1 {
			s.Park("mail", id, consumer.Gap)
			mail = append(mail, "mail order/"+id+" ")
		}
	}
	s.Relay()
	page := open(t, s.Pool, Config{Schema: s.Schema})
	await(t, page, "", fmt.Sprint(pageSize+1, " aggregates held"), `href="?holds">See all`)

	for query, want := range map[string]struct {
		keys  []string
		sizes []int
	}{
		"?holds":                       {held, []int{pageSize, 1}},
		"?holds=+GAP":                  {held, []int{pageSize, 1}},
		"?parked":                      {slices.Concat(billing, mail), []int{pageSize, pageSize}},
		"?parked=gap&consumer=billing": {billing, []int{pageSize, 1}},
	} {
		if keys, sizes := pageThrough(t, page, query); !slices.Equal(keys, want.keys) || !slices.Equal(sizes, want.sizes) {
			t.Errorf("%s has pages of %v with %q, want %v with %q", query, sizes, keys, want.sizes, want.keys)
		}
	}
	await(t, page, "?holds=dead+letter", "There are none")
}

func TestEveryFilterShowsAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	a := scene.NewAgency(t)
	a.Holiday("summer")
	a.Park("billing", "one", consumer.Gap)
	a.Park("mail", "two", consumer.Gap)
	page := open(t, a.Pool, Config{Schema: a.Schema})

	for _, c := range []struct{ query, widen, filter, kept, hidden string }{
		{"?sagas=running&definition=booking.v1", "any status", "definition <bdi>booking.v1", "summer/outward", "summer"},
		{"?sagas=running&prefix=+summer/", "any status", "prefix <bdi>summer/", "summer/outward", "summer"},
		{"?sagas=running&label=customer%3Dof-summer", "any status", "label <bdi>customer=of-summer", "summer", "summer/outward"},
		{"?parked=gap&consumer=mail", "any cause", "consumer <bdi>mail", "two", "one"},
	} {
		kept, hidden := "<bdi>"+c.kept+"</bdi>", "<bdi>"+c.hidden+"</bdi>"
		source := await(t, page, c.query, c.filter, kept)
		source = await(t, page, link(t, source, c.widen), c.filter, kept, `aria-current="true">`+c.widen)
		refute(t, source, hidden)
		refute(t, await(t, page, link(t, source, c.filter), kept, hidden), "Only those")
	}
}

func TestAWrongAddressGetsAPageWithAWayBack(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	page := open(t, s.Pool, Config{Schema: s.Schema})
	for query, why := range map[string]string{
		"?sagas=foo":                            `"foo" is not a status`,
		"?holds=foo":                            "dead_letter",
		"?parked=<b>":                           `"<b>" is not a cause`,
		"?sagas&label=foo":                      "name=value",
		"?saga=%00":                             "must be text",
		"?id=%zz":                               "cannot be read",
		"?q=" + strings.Repeat("a", maxValue+1): "at most 2048 bytes",
		"?q=+":                                  "search",
		"?asset=page.html":                      "no such asset",
	} {
		source := await(t, page, query, why, `<a href="?">Back to the overview</a>`, `role="search"`)
		refute(t, source, "<b>", s.Schema)
		if answer := get(page, query); answer.Code/100 != 4 || !strings.HasPrefix(answer.Header().Get("Content-Type"), "text/html") {
			t.Errorf("%.30s: %d %s", query, answer.Code, answer.Body)
		}
	}
}
