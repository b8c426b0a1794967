// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("..")

// read returns the repository's files that end in suffix, by name.
func read(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		files[name] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), suffix, err)
	}
	return files
}

// eachMatch calls visit with the first group of each match in each page.
func eachMatch(t *testing.T, pattern string, visit func(page, match string)) {
	t.Helper()
	expression, found := regexp.MustCompile(pattern), 0
	for page, text := range read(t, ".md") {
		for _, match := range expression.FindAllStringSubmatch(text, -1) {
			visit(page, match[1])
			found++
		}
	}
	if found == 0 {
		t.Fatalf("no page matches %s", pattern)
	}
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// goHas returns a function that reports whether a Go file has the code, white space aside.
func goHas(t *testing.T) func(code string) bool {
	t.Helper()
	var sources []string
	for _, source := range read(t, ".go") {
		sources = append(sources, squeeze(source))
	}
	return func(code string) bool {
		code = squeeze(code)
		return slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, code) })
	}
}

func TestGoCodeInThePagesIsCodeThatCompiles(t *testing.T) {
	t.Parallel()
	has := goHas(t)
	eachMatch(t, "(?s)```go\n(.*?)```", func(page, code string) {
		if !has(code) {
			t.Errorf("%s: no Go file has this code:\n%s", page, code)
		}
	})
}

func TestTestsThatThePagesCiteExist(t *testing.T) {
	t.Parallel()
	has := goHas(t)
	eachMatch(t, "`((?:Test|Fuzz)[A-Z]\\w+)`", func(page, name string) {
		if name != "TestMain" && !has("func "+name+"(") {
			t.Errorf("%s cites %s", page, name)
		}
	})
}

var (
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// hasAnchor reports whether a heading gets the anchor, by GitHub's rule.
func hasAnchor(text, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(text, -1), func(match []string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages := read(t, ".md")
	eachMatch(t, `\]\(([\w./#-]+)\)`, func(page, link string) {
		file, anchor, _ := strings.Cut(link, "#")
		target := page
		if file != "" {
			target = path.Join(path.Dir(page), file)
		}
		if _, err := fs.Stat(repository, target); err != nil {
			t.Errorf("%s: %v", page, err)
		} else if text, isPage := pages[target]; isPage && anchor != "" && !hasAnchor(text, anchor) {
			t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
		}
	})
}
