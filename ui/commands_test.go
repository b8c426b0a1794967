package ui

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCommandsSurviveAnyID(t *testing.T) {
	for id, want := range map[string]string{
		"order-1":          "order-1",
		"it's `inorder x`": "'it'\\''s `inorder x`'",
		"a\r\n\x1b\u202eb": `'a'$'\x0d'''$'\x0a'''$'\x1b'''$'\xe2\x80\xae''b'`,
	} {
		got := phrases(new(handler).resume(id) + "; or wait")
		if diff := cmp.Diff([]phrase{{"remove the cause, and run", "inorder sagas resume " + want}, {Prose: "or wait"}}, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", id, diff)
		}
	}
}

func TestInvisibleTextIsSpelledOut(t *testing.T) {
	if got, want := text("é\x00\xff\u202e\n"), "é"+`\x00\xff\u202e`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
