// Package pg holds the PostgreSQL habits that all of inorder's packages share:
// naming the schema, pinning plans, and explaining errors.
package pg

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// DefaultSchema is the schema that an empty setting stands for.
const DefaultSchema = "inorder"

// maxNameBytes is where PostgreSQL silently cuts an identifier short.
const maxNameBytes = 63

// Schema is the name of the schema that holds inorder's tables, taken
// literally. The zero value is [DefaultSchema].
type Schema string

// Name returns the schema's name, unquoted.
func (s Schema) Name() string { return cmp.Or(string(s), DefaultSchema) }

// Validate reports a name that PostgreSQL would refuse or alter.
func (s Schema) Validate() error {
	name := s.Name()
	switch {
	case len(name) > maxNameBytes:
		return fmt.Errorf("schema name is %d bytes long; PostgreSQL allows %d", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("schema name %q must be UTF-8 without control characters", name)
	}
	return nil
}

var unicodeEscapes = strings.NewReplacer(`\`, `\\`, `$`, `\0024`)

// Quoted returns the name as an SQL identifier.
func (s Schema) Quoted() string {
	quoted := pgx.Identifier{s.Name()}.Sanitize()
	if strings.Contains(quoted, "$") {
		// Dollar signs could end the quoted body of a function.
		return "U&" + unicodeEscapes.Replace(quoted)
	}
	return quoted
}

// SQL moves a statement written for the default schema to this one. The
// statement may say "inorder." only where it qualifies a name.
func (s Schema) SQL(statement string) string {
	if s.Name() == DefaultSchema {
		return statement
	}
	return strings.ReplaceAll(statement, DefaultSchema+".", s.Quoted()+".")
}
