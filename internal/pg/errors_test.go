package pg

import (
	"errors"
	"strings"
	"testing"
)

func TestErrorTextIsBoundedText(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"a\x00b", "a\xffb", "a" + strings.Repeat("é", maxErrorBytes), "a" + strings.Repeat("\x00", 5<<20)} {
		got := ErrorText(errors.New(text))
		if !IsText(got) || len(got) > 4*maxErrorBytes || !strings.HasPrefix(got, "a") {
			t.Errorf("ErrorText(%.20q) = %.20q, %d bytes", text, got, len(got))
		}
	}
}
