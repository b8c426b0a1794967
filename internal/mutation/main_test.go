package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryMutationStillApplies(t *testing.T) {
	t.Parallel()
	for _, m := range mutations {
		if _, err := m.apply("../.."); err != nil {
			t.Errorf("%s: %v", m.safeguard, err)
		}
	}
}

func TestOnlyATestThatTheRemovalBreaksIsACatch(t *testing.T) {
	t.Parallel()
	r := runner{root: t.TempDir(), sound: map[test]bool{}}
	for name, text := range map[string]string{
		"go.mod":    "module m\ngo 1.26\n",
		"m.go":      "package m\nconst Tested, Untested = 1, 2\n",
		"m_test.go": "package m\nimport \"testing\"\nfunc TestIt(t *testing.T) { if Tested != 1 { t.Fail() } }\n",
	} {
		if err := os.WriteFile(filepath.Join(r.root, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ old, new, test, want string }{
		{"1", "0", "TestIt", "<nil>"},
		{"2", "0", "TestIt", "survived"},
		{"1", "one", "TestIt", "does not compile"},
		{"3", "0", "TestIt", "no longer applies"},
		{"1", "0", "TestRenamed", "does not pass"},
	} {
		err := r.try(t.Context(), mutation{file: "m.go", old: c.old, new: c.new, catcher: in(".", c.test)})
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s for %s, under %s: got %v, want %s", c.new, c.old, c.test, err, c.want)
		}
	}
}
