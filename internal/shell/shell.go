// Package shell writes commands that an operator can paste.
package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/inorder/inorder/internal/pg"
)

// Command returns the line that runs inorder on a schema.
func Command(schema pg.Schema, words ...string) string {
	line := "inorder"
	if name := schema.Name(); name != pg.DefaultSchema {
		line += " --schema=" + Quote(name)
	}
	for _, word := range words {
		line += " " + Quote(word)
	}
	return line
}

// Operands returns the last words of a command, so that none passes for a flag.
func Operands(words ...string) []string {
	if slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") }) {
		return append([]string{"--"}, words...)
	}
	return words
}

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9_.,:/@+-][a-zA-Z0-9_.,:/@+=-]*$`)

// Quote returns what a shell reads as the one word.
func Quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Pasteable spells out what a browser would drop or a terminal would act on, in
// escapes that bash and zsh turn back. Such characters must be in words from [Quote].
func Pasteable(line string) string {
	var b strings.Builder
	for _, r := range line {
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
