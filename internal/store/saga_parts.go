package store

import (
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// InboxPart starts the name of a part that holds messages, as a JSON array of their
// texts. Such parts sort by name, and all come before the inbox in the saga's row.
const InboxPart = "inbox "

// ReadSagaParts reads the parts of a locked saga into parts, by name.
func ReadSagaParts(id string, parts map[string]string) pg.Statement {
	return pg.Exec(`SELECT name, body FROM inorder.saga_parts_of($1::text)`, id).Each(func(rows pgx.Rows) error {
		var name, body string
		err := rows.Scan(&name, &body)
		parts[name] = body
		return err
	})
}

// SaveSagaParts writes parts of a locked saga, and deletes those whose body is nil.
func SaveSagaParts(id string, names []string, bodies []*string) pg.Statement {
	return pg.Exec(`SELECT inorder.saga_save_parts($1::text, $2::text[], $3::text[])`, id, names, bodies)
}
