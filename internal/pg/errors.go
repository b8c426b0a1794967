package pg

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrNotMigrated means that the schema is missing, or older than the code.
var ErrNotMigrated = errors.New("schema is missing or out of date")

// NotMigrated returns an [ErrNotMigrated] that says what to run.
func (s Schema) NotMigrated() error {
	command := "inorder migrate up"
	if s.Name() != DefaultSchema {
		command += fmt.Sprintf(" --schema %q", s.Name())
	}
	return fmt.Errorf("%w: run `%s`, or call migrations.Up", ErrNotMigrated, command)
}

// Explain adds what to run to an error from one of inorder's own statements,
// if it was for want of the schema. Other errors pass through [HidePassword].
func (s Schema) Explain(err error) error {
	switch Code(err) {
	case pgerrcode.InvalidSchemaName, pgerrcode.UndefinedTable, pgerrcode.UndefinedFunction, pgerrcode.UndefinedColumn:
		return fmt.Errorf("%w: %w", s.NotMigrated(), err)
	}
	return HidePassword(err)
}

// Code returns the SQLSTATE of err, or "" if the server did not raise it.
func Code(err error) string {
	if raised, ok := errors.AsType[*pgconn.PgError](err); ok {
		return raised.Code
	}
	return ""
}

// IsText reports whether PostgreSQL can store s as text.
func IsText(s string) bool {
	return utf8.ValidString(s) && !strings.Contains(s, "\x00")
}

// maxErrorBytes bounds what is kept of an error's text.
const maxErrorBytes = 2000

// ErrorText returns err's text, bounded and fit for a text column. A failure
// that cannot be recorded would be retried for ever.
func ErrorText(err error) string {
	if err == nil {
		return ""
	}
	text := err.Error()
	if len(text) > maxErrorBytes {
		text = text[:maxErrorBytes] + "…"
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}
