package ui

import (
	"html"
	"strings"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/shell"
)

func TestCommandsSurviveAnyID(t *testing.T) {
	for id, want := range map[string]string{
		"order-1":          "order-1",
		"it's `inorder x`": "'it'\\''s `inorder x`'",
		"a\r\n\x1b\u202eb": `'a'$'\x0d'''$'\x0a'''$'\x1b'''$'\xe2\x80\xae''b'`,
	} {
		var page strings.Builder
		must(t, templates.ExecuteTemplate(&page, "advice", []admin.Advice{{Command: shell.Command("", "sagas", "resume", id)}}))
		if got := html.UnescapeString(page.String()); !strings.Contains(got, `"command">inorder sagas resume `+want+"</code>") {
			t.Errorf("%q is offered as %s, want %s", id, got, want)
		}
	}
}

func TestInvisibleTextIsSpelledOut(t *testing.T) {
	if got, want := text("é\x00\xff\u202e\n"), "é"+`\x00\xff\u202e`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
