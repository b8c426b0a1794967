package store

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// Found is an aggregate or, with no Type, a saga.
type Found struct {
	Type, ID string
	// Label is the name=value by which a saga was found.
	Label string
}

// Finds gathers what the statements of a search select.
type Finds struct {
	Rows []Found
	// Partial means that some table had more rows than [ScannedRows].
	Partial bool
}

// ScannedRows bounds what a search reads of a table in which no index serves it.
const ScannedRows = 100_000

// afterAll sorts after any text that follows a prefix.
const afterAll = string(unicode.MaxRune)

// An idIndex keeps ids in order, within each of its scopes.
type idIndex struct {
	// scopes selects one text. rows selects type and id, within the scope s.scope.
	scopes, rows string
}

func byTypeAndID(table string) idIndex {
	return idIndex{distinctOf(table, "aggregate_type"),
		`(SELECT aggregate_type AS type, aggregate_id AS id FROM ` + table + ` WHERE aggregate_type = s.scope) r`}
}

var (
	heldIDs   = byTypeAndID("inorder.holds")
	idIndexes = []idIndex{
		heldIDs,
		{`(SELECT '')`, `(SELECT '' AS type, id FROM inorder.sagas) r`},
		byTypeAndID("inorder.cursors"),
		{`(SELECT '')`, `(SELECT aggregate_type AS type, aggregate_id AS id FROM inorder.consumer_cursors) r`},
	}
)

// waitingIDs has the aggregates that no relay has reached, which are in no index by id.
var waitingIDs = `(SELECT aggregate_type AS type, aggregate_id AS id FROM inorder.backlog_candidates LIMIT ` + strconv.Itoa(countedEvents) + `) r`

// inEachIndex joins the query that is made for each index.
func inEachIndex(query func(idIndex) string) string {
	return `(` + strings.Join(column(idIndexes, func(i *idIndex) string { return query(*i) }), `) UNION ALL (`) + `)`
}

// add gathers the rows of a statement that selects type, id and label.
func (f *Finds) add(s pg.Statement) pg.Statement { return pg.Collect(&f.Rows, pgx.RowToStructByPos, s) }

// WithID finds all that has one of the ids.
func (f *Finds) WithID(ids []string) pg.Statement {
	const given = `unnest($1::text[]) w(id)`
	return f.add(pg.Exec(`SELECT DISTINCT type, id, '' FROM (`+inEachIndex(func(i idIndex) string {
		return `SELECT r.* FROM ` + i.scopes + ` s(scope), ` + given + `, LATERAL (SELECT * FROM ` + i.rows + ` WHERE r.id = w.id OFFSET 0) r`
	})+` UNION ALL
		SELECT t.* FROM (SELECT type, id FROM (`+aggregateTypesSQL+`) s(type), `+given+`) t(aggregate_type, aggregate_id),
		LATERAL (SELECT FROM `+eventsOf("t")+` LIMIT 1) e) found ORDER BY 2, 1`, ids))
}

// WithLabel finds up to most sagas for each label that has the value. An empty name stands for any.
func (f *Finds) WithLabel(name, value string, most int) pg.Statement {
	return f.add(pg.Exec(`SELECT '', saga_id, n.name || '=' || $2::text FROM `+distinctOf("(SELECT name FROM inorder.saga_labels) l", "name")+` n(name),
		LATERAL (SELECT saga_id FROM inorder.saga_labels WHERE name = n.name AND value = $2::text ORDER BY saga_id DESC LIMIT $3::bigint) l
		WHERE $1::text IN ('', n.name)`, name, value, most))
}

// Beginning finds ids by how they begin, up to most in each place that keeps some. Those in trouble come first.
func (f *Finds) Beginning(prefix string, most int) pg.Statement {
	const begins = ` WHERE r.id >= $1::text AND r.id < $1::text || $2::text`
	parked := `(SELECT aggregate_type AS type, aggregate_id AS id, waiting FROM inorder.consumer_cursors) r`
	return f.add(pg.Exec(`SELECT type, id, '' FROM (
		(SELECT type, id FROM (SELECT * FROM `+parked+begins+` ORDER BY id LIMIT `+strconv.Itoa(ScannedRows)+`) r WHERE waiting LIMIT $3::bigint)
		UNION ALL `+inEachIndex(func(i idIndex) string {
		return `SELECT r.* FROM ` + i.scopes + ` s(scope), LATERAL (SELECT DISTINCT id, type FROM ` + i.rows + begins + ` ORDER BY id, type LIMIT $3::bigint) d,
			LATERAL (SELECT d.type, d.id) r`
	})+` UNION ALL (SELECT DISTINCT type, id FROM `+waitingIDs+begins+` LIMIT $3::bigint)) found`, prefix, afterAll, most))
}

// AfterAnyPrefix finds the ids that are some words and then rest, as "order-1042" is for "1042".
// It hops from one such prefix to the next, so its work does not grow with the number of ids.
func (f *Finds) AfterAnyPrefix(rest string) pg.Statement {
	return f.add(pg.Exec(inEachIndex(func(i idIndex) string {
		return `SELECT r.*, '' FROM ` + i.scopes + ` s(scope), LATERAL (
			WITH RECURSIVE prefixes(prefix, hops) AS (
				SELECT '@' COLLATE "C", 0 -- It is the last character before the letters.
				UNION ALL
				SELECT (SELECT substring(id FROM '^(?:[A-Za-z]+[^A-Za-z0-9]+)+|^[A-Za-z]+|^.') FROM ` + i.rows + `
				        WHERE id > prefix || $2::text ORDER BY id LIMIT 1), hops + 1
				FROM prefixes WHERE prefix IS NOT NULL AND hops < 100)
			SELECT prefix FROM prefixes) p,
			LATERAL (SELECT * FROM ` + i.rows + ` WHERE id = p.prefix || $1::text OFFSET 0) r`
	}), rest, afterAll))
}

// scanned is a FROM clause for the first rows of a query. Their column last marks the one at which it stops.
func scanned(query, rows string) string {
	return `(SELECT *, row_number() OVER () = ` + rows + ` AS last FROM (` + query + ` LIMIT ` + rows + `) q)`
}

// Containing finds ids that have a part, in either case, up to most in each place that keeps some.
// It reads the highest ids, which are the newest if ids rise.
func (f *Finds) Containing(part string, most int) pg.Statement {
	const has = `strpos(lower(id), lower($1::text COLLATE "C")) > 0`
	return pg.Exec(inEachIndex(func(i idIndex) string {
		return `SELECT type, id, ` + has + `, last FROM (SELECT *, ` + strconv.Itoa(ScannedRows) + ` / count(*) OVER () AS share FROM ` + i.scopes + ` s(scope)) s,
			LATERAL ` + scanned(`SELECT * FROM `+i.rows+` ORDER BY id DESC`, `s.share`) + ` r WHERE ` + has + ` OR last LIMIT $3::bigint`
	})+` UNION ALL (SELECT DISTINCT type, id, true, false FROM `+waitingIDs+` WHERE `+has+` LIMIT $2::bigint)`,
		part, most, most*rowsPerID).Each(func(rows pgx.Rows) error {
		var (
			found         Found
			matches, last bool
		)
		err := rows.Scan(&found.Type, &found.ID, &matches, &last)
		if f.Partial = f.Partial || last; matches {
			f.Rows = append(f.Rows, found)
		}
		return err
	})
}

// rowsPerID leaves room for an id that has several types, and several consumers.
const rowsPerID = 50
