package ui

import (
	"regexp"
	"strings"

	"github.com/inorder/inorder/internal/shell"
)

func (h *handler) command(words ...string) string { return shell.Command(h.db.Schema, words...) }

// resume says what to do about a stuck saga.
func (h *handler) resume(id string) string {
	words := []string{"sagas", "resume"}
	if id[0] == '-' {
		words = append(words, "--")
	}
	return "remove the cause, and run `" + h.command(append(words, id)...) + "`"
}

// A phrase is prose, and the command that follows it. Either may be empty.
type phrase struct{ Prose, Command string }

// backquoted ends where a shell would see the backquote, since an id may hold one too.
var backquoted = regexp.MustCompile("`(inorder (?:'[^']*'|\\\\'|[^`'])*)`")

// phrases splits advice so that each command can be copied by itself.
func phrases(advice string) (all []phrase) {
	if strings.HasPrefix(advice, "inorder ") {
		return []phrase{{Command: shell.Pasteable(advice)}}
	}
	for advice != "" {
		m := backquoted.FindStringSubmatchIndex(advice)
		if m == nil {
			return append(all, phrase{Prose: strings.TrimLeft(advice, ";, ")})
		}
		all = append(all, phrase{strings.Trim(advice[:m[0]], ";, "), shell.Pasteable(advice[m[2]:m[3]])})
		advice = advice[m[1]:]
	}
	return all
}
