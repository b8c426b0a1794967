package store

import "fmt"

// These keep the work of a status bounded, whatever the size of the tables.

// sampledPages bounds the pages that are read for an estimate.
const sampledPages = 400

// sampleOf returns a FROM clause for some pages of a table, as t, each row of
// which stands for s.weight rows. It goes by the table's size, since statistics
// may be stale, and takes the same pages each time, so that a trend is smooth.
func sampleOf(table string, pages int) string {
	return fmt.Sprintf(`
		(SELECT greatest(pg_relation_size(tableoid) / current_setting('block_size')::float8 / %[2]d, 1) AS weight
		 FROM %[1]s LIMIT 1) s,
		LATERAL (SELECT * FROM %[1]s TABLESAMPLE SYSTEM (100 / s.weight) REPEATABLE (0)) t`, table, pages)
}

// distinctOf selects a column's values by hopping along an index that it leads.
func distinctOf(table, column string) string {
	return fmt.Sprintf(`(WITH RECURSIVE hop(value) AS (
		SELECT min(%[2]s) FROM %[1]s UNION ALL SELECT (SELECT min(%[2]s) FROM %[1]s WHERE %[2]s > value) FROM hop WHERE value IS NOT NULL
	) SELECT value FROM hop WHERE value IS NOT NULL)`, table, column)
}
