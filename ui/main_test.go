package ui

import (
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/testharness"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var must = testharness.NoError

func open(t testing.TB, pool *pgxpool.Pool, config Config) http.Handler {
	t.Helper()
	page, err := New(pool, config)
	must(t, err)
	return page
}

func get(page http.Handler, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/"+query, nil))
	return w
}

// await returns the page's source once, with its entities decoded, it has all the texts.
func await(t testing.TB, page http.Handler, query string, texts ...string) (source string) {
	t.Helper()
	missing := ""
	defer func() {
		if missing != "" {
			t.Logf("%q is missing from:\n%s", missing, source)
		}
	}()
	testharness.Eventually(t, "the page", func() bool {
		answer := get(page, query)
		if answer.Code == http.StatusSeeOther {
			answer = get(page, answer.Header().Get("Location"))
		}
		source = answer.Body.String()
		for _, missing = range texts {
			if !strings.Contains(html.UnescapeString(source), missing) {
				return false
			}
		}
		missing = ""
		return true
	})
	return source
}

func refute(t *testing.T, source string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(source, text) {
			t.Errorf("%q is in:\n%s", text, source)
		}
	}
}

// all returns what the pattern's group matches in a page's source, with entities decoded.
func all(source, pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(source, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// link returns the address of the first link whose content begins with the markup.
func link(t *testing.T, source, markup string) string {
	t.Helper()
	links := all(source, `href="([^"]*)"[^>]*>`+regexp.QuoteMeta(markup))
	if len(links) == 0 {
		t.Fatalf("there is no link %q in:\n%s", markup, source)
	}
	return links[0]
}
