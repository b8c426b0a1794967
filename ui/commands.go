package ui

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/inorder/inorder/internal/pg"
)

// command returns a command line for this schema. The words must be quoted already.
func (h *handler) command(words string) string {
	if name := h.db.Schema.Name(); name != pg.DefaultSchema {
		words = "--schema=" + quote(name) + " " + words
	}
	return "inorder " + words
}

// resume says what to do about a stuck saga.
func (h *handler) resume(id string) string {
	words := "sagas resume "
	if id[0] == '-' {
		words += "-- "
	}
	return "remove the cause, and run `" + h.command(words+quote(id)) + "`"
}

var plainWord = regexp.MustCompile(`^[\w.:/@-]+$`)

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// A phrase is prose, and the command that follows it. Either may be empty.
type phrase struct{ Prose, Command string }

// backquoted ends where a shell would see the backquote, since an id may hold one too.
var backquoted = regexp.MustCompile("`(inorder (?:'[^']*'|\\\\'|[^`'])*)`")

// phrases splits advice so that each command can be copied by itself.
func phrases(advice string) (all []phrase) {
	if strings.HasPrefix(advice, "inorder ") {
		return []phrase{{Command: pasteable(advice)}}
	}
	for advice != "" {
		m := backquoted.FindStringSubmatchIndex(advice)
		if m == nil {
			return append(all, phrase{Prose: strings.TrimLeft(advice, ";, ")})
		}
		all = append(all, phrase{strings.Trim(advice[:m[0]], ";, "), pasteable(advice[m[2]:m[3]])})
		advice = advice[m[1]:]
	}
	return all
}

// pasteable spells out, for the shell, what a browser would drop or a terminal
// would act on. Such characters occur only between single quotes.
func pasteable(command string) string {
	var b strings.Builder
	for _, r := range command {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		b.WriteString(`'$'`)
		for _, c := range []byte(string(r)) {
			fmt.Fprintf(&b, `\x%02x`, c)
		}
		b.WriteString(`''`)
	}
	return b.String()
}
