package store

import (
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// SagaCommand is what a participant remembers of a command.
type SagaCommand struct {
	Status, Name, ReplyTo string
	// Reply is JSON. While it is deferred, it has only the fields that name the command.
	Reply string
}

// QueueCommandLock locks a command's record, and calls found if there is one. The
// batch may go to a transaction of database/sql, which can return only single rows.
func QueueCommandLock(batch *pgx.Batch, schema pg.Schema, id string, found func(SagaCommand) error) {
	batch.Queue(schema.SQL(`SELECT status, name, reply_to, reply FROM inorder.saga_command($1::text)`), id).QueryRow(func(row pgx.Row) error {
		var c SagaCommand
		switch err := row.Scan(&c.Status, &c.Name, &c.ReplyTo, &c.Reply); {
		case errors.Is(err, pgx.ErrNoRows):
			return nil
		case err != nil:
			return err
		}
		return found(c)
	})
}

// SettleCommand stores a command's record, and marks the one that it undoes, if any.
func SettleCommand(participant, id string, c SagaCommand, undoes string) pg.Statement {
	return pg.Exec(`SELECT inorder.saga_settle($1::text, $2::text, $3::text, $4::text, $5::text, $6::text, nullif($7::text, ''))`,
		id, c.Status, participant, c.Name, c.ReplyTo, c.Reply, undoes)
}

// CommandFailure is a command on which a participant's function has failed.
type CommandFailure struct {
	Participant, Command string
	Attempts             int
	LastError            string
	// At is when it was parked, or when it expired.
	At      time.Time
	Expired bool
}

// KeepCommandFailure copies the error of a command that has expired while it was parked, before the consumer deletes it.
func KeepCommandFailure(participant, stream string, version int64, sagaID, commandID string) pg.Statement {
	return pg.Exec(`SELECT inorder.saga_keep_failure($1::text, $2::text, $3::bigint, $4::text, $5::text)`, participant, stream, version, sagaID, commandID)
}

// CommandFailures selects a saga's commands that fail, or failed until they expired. The
// errors of those that are still parked are known by containing mention.
func CommandFailures(sagaID, mention string, failures *[]CommandFailure) pg.Statement {
	return pg.Exec(`SELECT participant, name, attempts, last_error, expired_at, true FROM inorder.saga_command_failures WHERE saga_id = $1::text
		UNION ALL
		SELECT left(aggregate_type, -length('.commands')), event_type, attempts, last_error, since, false FROM inorder.parked
		WHERE aggregate_type LIKE '%.commands' AND strpos(last_error, $2::text) > 0
		ORDER BY 5`, sagaID, mention).Each(func(rows pgx.Rows) error {
		failure, err := pgx.RowToStructByPos[CommandFailure](rows)
		*failures = append(*failures, failure)
		return err
	})
}
