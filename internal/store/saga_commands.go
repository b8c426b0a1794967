package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// SagaCommand is what a participant remembers of a command.
type SagaCommand struct {
	Status, Name, ReplyTo string
	// Reply is JSON. While it is deferred, it has only the fields that name the command. Once it is swept, it has none.
	Reply string
	// Sweepable has the reply stored where the saga retention applies to it. It is not read back.
	Sweepable bool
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
	sql := `SELECT inorder.saga_settle($1::text, $2::text, $3::text, $4::text, $5::text, $6::text, nullif($7::text, ''))`
	if c.Sweepable {
		sql = `WITH stored AS (INSERT INTO inorder.saga_replies (id, reply) VALUES ($1::text, $6::text) ON CONFLICT DO NOTHING)
			SELECT inorder.saga_settle($1::text, $2::text, $3::text, $4::text, $5::text, '{}', nullif($7::text, ''))`
	}
	return pg.Exec(sql, id, c.Status, participant, c.Name, c.ReplyTo, c.Reply, undoes)
}

// DueForReplySweep returns shard 0 if the replica owns it and a reply has expired.
// Replies have no shard, so this picks one replica to sweep them all.
func (s *Store) DueForReplySweep(ctx context.Context, replica string, _ time.Duration) (shards []Shard, err error) {
	err = s.Run(ctx, pg.Exec(`SELECT ARRAY(SELECT shard FROM inorder.shards WHERE shard = 0 AND owner = $1::text
		AND (SELECT min(stored_at) FROM inorder.saga_replies) < now() - `+sagaRetentionSQL+`)`, replica).Into(&shards))
	return shards, err
}

// SweepReplies deletes the sweepable replies that are older than the policy keeps sagas.
func (s *Store) SweepReplies(ctx context.Context) (err error) {
	const sql = `WITH swept AS (DELETE FROM inorder.saga_replies WHERE id = ANY (ARRAY(
			SELECT id FROM inorder.saga_replies WHERE stored_at < now() - ` + sagaRetentionSQL + ` ORDER BY stored_at LIMIT 1000)) RETURNING 1)
		SELECT count(*) = 1000 FROM swept`
	for more := true; more && err == nil; {
		err = s.Run(ctx, withoutFlush, pg.Exec(sql).Into(&more))
	}
	return err
}

// SagaMention is in the text of each error of a saga's commands, so that its id finds them.
func SagaMention(id string) string { return fmt.Sprintf("saga %q: ", id) }

// CommandFailure is a command on which a participant's function has failed.
type CommandFailure struct {
	Participant, Command string
	Attempts             int
	LastError            string
	Since                time.Time
	Retrying             bool
}

// CommandFailures selects the commands, parked now or in the last 30 days, whose errors contain mention.
func CommandFailures(mention string, failures *[]CommandFailure) pg.Statement {
	return pg.Collect(failures, pgx.RowToStructByPos, pg.Exec(`
		SELECT left(aggregate_type, -length('.commands')), event_type, attempts, last_error, since, retrying FROM (
			SELECT aggregate_type, event_type, attempts, last_error, since, true AS retrying FROM inorder.parked
			UNION ALL
			SELECT aggregate_type, event_type, attempts, last_error, since, false FROM inorder.saga_command_failures) f
		WHERE aggregate_type LIKE '%.commands' AND strpos(last_error, $1::text) > 0 ORDER BY since`, mention))
}
