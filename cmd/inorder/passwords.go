package main

import (
	"errors"
	"regexp"
	"strings"
)

// password finds one in a URL, up to the last "@" since it may hold others, or in a keyword.
var password = regexp.MustCompile(`(?i)(://[^:/\s]*:).*(@)|(password *= *)(?:'[^']*'|\S+)`)

// withoutPasswords is for errors, which quote what was typed in the wrong place.
func withoutPasswords(text string) string { return password.ReplaceAllString(text, "$1${3}xxxxx$2") }

// hideStrayArgument keeps the parser from quoting an argument that it has no place
// for, if that may be a URL, or the rest of a password that the shell has split.
func hideStrayArgument(err error, args []string) error {
	line := strings.ToLower(strings.Join(args, " "))
	suspect := strings.Contains(line, "@") || strings.Contains(line, "password") || strings.Contains(line, "secret")
	if text := err.Error(); !suspect || !strings.HasPrefix(text, "unexpected argument") || strings.Contains(text, ", did you mean") {
		return err
	}
	return errors.New("unexpected argument, not shown since it may hold a password; a URL goes in DATABASE_URL or --database-url, in quotes")
}
