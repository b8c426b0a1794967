package store

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// A participant keeps a saga's id only within the JSON of commands and replies, and within
// errors: an index on it would cost each command a write. So a search cuts the id out of the
// head of each, as it is quoted there, in bytea's escape format, since a payload need not be text.

// headBytes is room for the ids with which a command or a reply begins.
const headBytes = "2048"

func cutOut(bytes, before, after string) string {
	return `split_part(split_part(encode(` + bytes + `, 'escape'), '` + before + `', 2), '` + after + `', 1) COLLATE "C"`
}

func sagaIn(bytes string) string { return cutOut(bytes, `"saga_id":"`, `","instance":"`) }

func headOf(text string) string { return `convert_to(left(` + text + `, ` + headBytes + `), 'UTF8')` }

// quotedForms returns ids as JSON quotes them, and as errors do, without the quotes.
func quotedForms(ids ...string) (forms [][]byte) {
	for _, id := range ids {
		inJSON, _ := json.Marshal(id) // A string always encodes.
		inError := strconv.Quote(id)
		forms = append(forms, inJSON[1:len(inJSON)-1], []byte(inError[1:len(inError)-1]))
	}
	return forms
}

// isGivenSaga is whether the column saga is one of the forms $1.
const isGivenSaga = `saga = ANY (ARRAY(SELECT encode(form, 'escape') FROM unnest($1::bytea[]) form))`

var (
	scannedSQL = strconv.Itoa(ScannedRows)

	// parkedCommandsSQL selects saga, instance and last.
	parkedCommandsSQL = `SELECT ` + sagaIn(`substr(payload, 1, `+headBytes+`)`) + ` AS saga, aggregate_id AS instance, last FROM ` +
		scanned(`SELECT p.* FROM `+distinctOf("inorder.parked", "consumer")+` c(name),
			LATERAL `+distinctOf("(SELECT aggregate_type FROM inorder.parked WHERE consumer = c.name) p", "aggregate_type")+` t(type),
			LATERAL (SELECT aggregate_id, payload FROM inorder.parked WHERE consumer = c.name AND aggregate_type = t.type OFFSET 0) p
			WHERE t.type LIKE '%.commands'`, scannedSQL) + ` p`

	// takenCommandsSQL selects saga, id, reply and last. A command's id begins with the time, unless its saga is of schema 4.
	takenCommandsSQL = `WITH now AS MATERIALIZED (SELECT inorder.new_id() AS id)
		SELECT ` + sagaIn(headOf("reply")) + ` AS saga, id, reply, last FROM (
		SELECT * FROM ` + scanned(`SELECT id, reply FROM inorder.saga_replies ORDER BY stored_at DESC`, scannedSQL) + ` r UNION ALL
		SELECT * FROM ` + scanned(`SELECT id, reply FROM inorder.saga_commands WHERE id < (SELECT id FROM now) ORDER BY id DESC`, scannedSQL) + ` r UNION ALL
		SELECT * FROM ` + scanned(`SELECT id, reply FROM inorder.saga_commands WHERE id >= (SELECT id FROM now) ORDER BY id`, scannedSQL) + ` r) r`

	// commandingSagasSQL selects saga and last.
	commandingSagasSQL = `SELECT saga, last FROM (` + parkedCommandsSQL + `) p UNION ALL
		SELECT ` + cutOut(headOf("last_error"), `saga "`, `": `) + `, last
		FROM ` + scanned(`SELECT last_error FROM inorder.saga_command_failures ORDER BY since DESC`, scannedSQL) + ` f UNION ALL
		SELECT saga, last FROM (` + takenCommandsSQL + `) t`
)

// CommandingWithID finds the sagas, of any database, that have one of the ids and whose commands have come to this one.
func (f *Finds) CommandingWithID(ids []string) pg.Statement {
	return f.commanding(isGivenSaga, quotedForms(ids...), len(ids))
}

// CommandingContaining is [Finds.CommandingWithID] for up to most sagas whose ids have a part, in either case.
func (f *Finds) CommandingContaining(part string, most int) pg.Statement {
	const has = `strpos(lower(saga), (SELECT lower(encode(($1::bytea[])[1], 'escape') COLLATE "C"))) > 0`
	return f.commanding(has, quotedForms(part), most)
}

func (f *Finds) commanding(condition string, forms [][]byte, most int) pg.Statement {
	// The row with no saga stands for all that only mark where reading stopped. The shortest ids fit best.
	return pg.Exec(`SELECT decode(saga, 'escape'), last FROM (
			SELECT CASE WHEN `+condition+` THEN saga END AS saga, bool_or(last) AS last
			FROM (`+commandingSagasSQL+` OFFSET 0) c WHERE `+condition+` OR last GROUP BY 1) c
		ORDER BY length(saga) NULLS FIRST, saga LIMIT 2 * $2::bigint + 1`, forms, most).Each(func(rows pgx.Rows) error {
		var (
			quoted []byte
			last   bool
		)
		err := rows.Scan(&quoted, &last)
		f.Partial = f.Partial || last
		// What does not unquote was cut from a record that is no command.
		if id, err := strconv.Unquote(`"` + string(quoted) + `"`); err == nil && id != "" && pg.IsText(id) {
			f.Rows = append(f.Rows, Found{ID: id})
		}
		return err
	})
}

// TakenCommand is a command that a participant has taken.
type TakenCommand struct {
	ReceivedAt                          time.Time
	Participant, Name, Status, Instance string
	// Refusal is the JSON of the reply, if it refused.
	Refusal string
}

// CommandsOf is what the participants of one database have of a saga.
type CommandsOf struct {
	Taken []TakenCommand
	// ParkedIn has the instances of the streams in which commands are parked.
	ParkedIn []string
	// Partial means that there were more commands than [ScannedRows].
	Partial bool
}

// Read returns the statements that read it.
func (c *CommandsOf) Read(saga string) []pg.Statement {
	forms := quotedForms(saga)
	return []pg.Statement{
		pg.Exec(`SELECT coalesce(array_agg(DISTINCT instance) FILTER (WHERE `+isGivenSaga+`), '{}'), coalesce(bool_or(last), false)
			FROM (`+parkedCommandsSQL+`) p`, forms).Into(&c.ParkedIn, &c.Partial),
		pg.Exec(`SELECT DISTINCT ON (t.id) `+isGivenSaga+`, last, received_at, participant, name, status,
				`+cutOut(headOf("t.reply"), `","instance":"`, `"`)+`, CASE WHEN status = 'refused' THEN t.reply ELSE '' END
			FROM (SELECT * FROM (`+takenCommandsSQL+`) t WHERE `+isGivenSaga+` OR last OFFSET 0) t,
			LATERAL (SELECT * FROM inorder.saga_commands WHERE id = t.id OFFSET 0) c ORDER BY t.id, 1 DESC`, forms).Each(func(rows pgx.Rows) error {
			var (
				t             TakenCommand
				matches, last bool
			)
			err := rows.Scan(&matches, &last, &t.ReceivedAt, &t.Participant, &t.Name, &t.Status, &t.Instance, &t.Refusal)
			if c.Partial = c.Partial || last; matches {
				c.Taken = append(c.Taken, t)
			}
			return err
		}),
	}
}

// StreamHeads calls each with the head of one payload of each aggregate that has one here, parked or retained.
func StreamHeads(streams []outbox.Aggregate, each func(outbox.Aggregate, []byte)) pg.Statement {
	const head = `substr(payload, 1, ` + headBytes + `)`
	return pg.Exec(`SELECT t.*, coalesce(
			(SELECT p.* FROM `+distinctOf("inorder.parked", "consumer")+` c(name), LATERAL (SELECT `+head+` FROM inorder.parked
			 WHERE consumer = c.name AND aggregate_type = t.aggregate_type AND aggregate_id = t.aggregate_id AND payload <> '' LIMIT 1) p LIMIT 1),
			(SELECT `+head+` FROM `+eventsOf("t")+` AND payload <> '' LIMIT 1),
			(SELECT `+head+` FROM inorder.retained_events_of(t.aggregate_type, t.aggregate_id) WHERE payload <> '' LIMIT 1))
		FROM unnest($1::text[], $2::text[]) t(aggregate_type, aggregate_id)`,
		column(streams, func(a *outbox.Aggregate) string { return a.Type }),
		column(streams, func(a *outbox.Aggregate) string { return a.ID })).Each(func(rows pgx.Rows) error {
		var (
			stream outbox.Aggregate
			head   []byte
		)
		err := rows.Scan(&stream.Type, &stream.ID, &head)
		each(stream, head)
		return err
	})
}

// SagaStanding reads the instance of a saga, and whether [SagaCount] counts it as overdue and as blocked.
func SagaStanding(id string, instance *string, overdue, blocked *bool) pg.Statement {
	return pg.Exec(`SELECT instance::text, finished_at IS NULL AND `+sagaOverdueSQL+` IS TRUE, `+sagaBlockedSQL+`
		FROM inorder.saga_get($1::text) s`, id).Into(instance, overdue, blocked)
}
