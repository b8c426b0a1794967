package admin_test

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// dumpWith is pg_dump under the tag pgdump. That program is not on every machine, and a downloaded PostgreSQL lacks it.
var dumpWith = (*fixture).copyOut

func (f *fixture) dump() string { return dumpWith(f) }

// copyOut copies out every table of the schema, as pg_dump does.
func (f *fixture) copyOut() string {
	f.Helper()
	conn := must(f.db.Pool.Acquire(f.Context()))
	defer conn.Release()
	rows, _ := conn.Query(f.Context(), `
		SELECT format('%I.%I (%s)', $1::text, relname, string_agg(quote_ident(attname), ', ' ORDER BY attnum))
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
		WHERE relnamespace = $1::text::regnamespace AND relkind = 'r' GROUP BY relname`, f.db.Schema)
	var dump strings.Builder
	for _, table := range must(pgx.CollectRows(rows, pgx.RowTo[string])) {
		fmt.Fprintf(&dump, "COPY %s FROM stdin;\n", table)
		must(conn.Conn().PgConn().CopyTo(f.Context(), &dump, "COPY "+table+" TO STDOUT"))
		dump.WriteString("\\.\n")
	}
	return dump.String()
}
