package store

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/inorder/inorder/internal/pg"
)

// NewSaga is a saga to start.
type NewSaga struct {
	SagaDefinition
	ID, State string
	// Committed means that it begins past its point of no return.
	Committed     bool
	Trace, Labels map[string]string
	// A child has the id of its outermost parent, and progress that names its own.
	Root, Progress string
}

// StartSaga starts a saga and sets *holder to "", or to the definition of the one that has its id.
func StartSaga(s NewSaga, holder *string) pg.Statement {
	return pg.Exec(`SELECT coalesce(inorder.saga_create($1::text, $2::text, $3::bigint, $4::text, $5::text, $6::boolean, $7::text,
		nullif($8::text, '')::jsonb, nullif($9::text, '')::jsonb, nullif($10::text, ''), $11::text), '')`,
		s.ID, s.Name, s.Shape, s.Steps, s.Signals, s.Committed, s.State, jsonObject(s.Trace), jsonObject(s.Labels), s.Root,
		cmp.Or(s.Progress, "{}")).Into(holder)
}

// Start is [StartSaga] in the user's transaction.
func (s NewSaga) Start(ctx context.Context, q Querier, schema pg.Schema) (holder string, err error) {
	return queryText(ctx, q, schema, StartSaga(s, nil))
}

// LockedSaga is a saga as an engine takes it.
type LockedSaga struct {
	ID, Instance, Definition string
	Shape                    int64
	Revision                 int32
	State, Progress          string
	Trace                    map[string]string
	Inbox                    []string
	Root                     string
	HasParts, BranchStreams  bool
	// Now is the database's time once the saga was locked.
	Due, Now time.Time
	// Stalled is since when its work has been put off, or else Now.
	Stalled time.Time
}

// lockSaga fills in s if the function locks a saga.
func lockSaga(s *LockedSaga, function string, args ...any) pg.Statement {
	return pg.Exec(`SELECT id, instance::text, definition, shape, revision, state, progress, trace, inbox, coalesce(root, ''),
		has_parts, branch_streams, due_at, inorder.saga_now(), coalesce(stalled_at, inorder.saga_now()) FROM `+function+` WHERE due_at IS NOT NULL`, args...).
		Into(&s.ID, &s.Instance, &s.Definition, &s.Shape, &s.Revision, &s.State, &s.Progress, &s.Trace, &s.Inbox, &s.Root,
			&s.HasParts, &s.BranchStreams, &s.Due, &s.Now, &s.Stalled)
}

// LockDueSaga locks the saga that has been due for longest, of the first shape that has
// one. For the very first shape, it looks no further back than since.
func LockDueSaga(s *LockedSaga, definitions []string, shapes []int64, since time.Time) pg.Statement {
	return lockSaga(s, `inorder.saga_lock_due($1::text[], $2::bigint[], $3::timestamptz)`, definitions, shapes, since)
}

// LockSaga waits for a saga's lock. It leaves s alone unless the saga has a due time.
func LockSaga(s *LockedSaga, id string) pg.Statement {
	return lockSaga(s, `inorder.saga_lock_by_id($1::text)`, id)
}

// TryLockSaga locks a saga, if there is one. It sets *free to false rather than wait.
func TryLockSaga(id string, free *bool) pg.Statement {
	return pg.Exec(`SELECT inorder.saga_try_lock($1::text)`, id).Into(free)
}

// LockSagaAgain locks a saga that is still as it was saved, and sets *s to that.
func LockSagaAgain(s *LockedSaga, saved LockedSaga) pg.Statement {
	return pg.Exec(`SELECT inorder.saga_lock_again($1::text, $2::integer, $3::timestamptz)`,
		saved.ID, saved.Revision, saved.Due).Each(func(rows pgx.Rows) error {
		err := rows.Scan((*zeronull.Timestamptz)(&saved.Now))
		if err == nil && !saved.Now.IsZero() {
			*s = saved
		}
		return err
	})
}

// TryLockSagas locks the sagas that nobody holds, and sets *all if that is each one that
// exists. It pins the transaction's plans.
func TryLockSagas(ids []string, all *bool) []pg.Statement {
	const sagas = `FROM inorder.sagas WHERE id = ANY ($1::text[])`
	return []pg.Statement{
		pg.Exec(pg.PinPlans),
		pg.Exec(`SELECT count(*) = (SELECT count(*) `+sagas+`) FROM (SELECT `+sagas+` FOR UPDATE SKIP LOCKED) locked`, ids).Into(all),
	}
}

// SagaNow reads the time by which sagas' deadlines go.
func SagaNow(now *time.Time) pg.Statement { return pg.Exec(`SELECT inorder.saga_now()`).Into(now) }

// SagaUpdate is what a transaction made of a saga.
type SagaUpdate struct {
	Status, State, Progress string
	// Log is a JSON array for the history, or empty.
	Log                              string
	HasParts, Committed, GoesForward bool
	// Due is zero if only a message can move the saga.
	Due time.Time
	// Stalled means that work which is due has been put off.
	Stalled bool
}

// UpdateSaga saves a locked saga and empties its inbox. It fails if the transaction has itself posted to it.
func UpdateSaga(s *LockedSaga, u SagaUpdate) pg.Statement {
	return pg.Exec(`SELECT inorder.saga_update($1::text, $2::integer, $3::integer, $4::text, $5::text, $6::text, $7::boolean,
		$8::boolean, $9::boolean, $10::timestamptz, $11::boolean, nullif($12::text, ''))`,
		s.ID, s.Revision, len(s.Inbox), u.Status, pgtype.Text{String: u.State, Valid: u.State != s.State}, u.Progress, u.HasParts,
		u.Committed, u.GoesForward, pgtype.Timestamptz{Time: u.Due, Valid: !u.Due.IsZero()}, u.Stalled, u.Log)
}

// PostponeSaga moves back a saga that could not be advanced, or it would be first in
// line for ever. Without a problem, it only has to wait. This leaves alone one that has been saved or locked since.
func PostponeSaga(s *LockedSaga, by time.Duration, problem string) pg.Statement {
	return pg.Exec(`UPDATE inorder.sagas SET due_at = inorder.saga_now() + $3::bigint * interval '1 microsecond',
		stalled_at = coalesce(stalled_at, inorder.saga_now()), problem = nullif($4::text, '')
		WHERE id = (SELECT id FROM inorder.sagas WHERE id = $1::text AND revision = $2::integer AND due_at IS NOT NULL FOR UPDATE SKIP LOCKED)`,
		s.ID, s.Revision, by.Microseconds(), problem)
}

// SagaMessage is a message for a saga's inbox.
type SagaMessage struct {
	// Instance, if set, must be the saga's or one of its branches'.
	SagaID, Instance string
	Subject, Name    string
	// SignalID, if set, makes a signal count once.
	SignalID string
	JSON     string
}

// Refusal is why a saga did not take a message. It is empty if it did.
type Refusal string

// The refusals.
const (
	SagaNotFound   Refusal = "not found"
	SagaFinished   Refusal = "finished"
	SagaNotStuck   Refusal = "not stuck"
	SagaTurnedBack Refusal = "needless"
	CancelTooLate  Refusal = "too late"
	UnknownSignal  Refusal = "unknown signal"
	RepeatedSignal Refusal = "repeated"
	TooManySignals Refusal = "too many signals"
)

// PostToSaga puts a message in a saga's inbox.
func PostToSaga(m SagaMessage, refusal *Refusal) pg.Statement {
	return pg.Exec(`SELECT coalesce(inorder.saga_deliver($1::text, nullif($2::text, ''), $3::text, $4::text, nullif($5::text, ''),
		nullif($6::text, '')), '')`,
		m.SagaID, m.Instance, m.Subject, m.Name, m.SignalID, m.JSON).Into((*string)(refusal))
}

// Post is [PostToSaga] in the user's transaction.
func (m SagaMessage) Post(ctx context.Context, q Querier, schema pg.Schema) (refusal Refusal, err error) {
	text, err := queryText(ctx, q, schema, PostToSaga(m, nil))
	return Refusal(text), err
}

// Try returns what [SagaMessage.Post] would, and posts nothing.
func (m SagaMessage) Try(ctx context.Context, q Querier, schema pg.Schema) (Refusal, error) {
	m.JSON = ""
	return m.Post(ctx, q, schema)
}

// PostDurably is [PostToSaga] as a transaction that no crash can erase.
func PostDurably(ctx context.Context, db Runner, m SagaMessage) (refusal Refusal, err error) {
	err = db.Run(ctx, pg.Exec(`SELECT `+pg.Durable), PostToSaga(m, &refusal))
	return refusal, err
}

// EndAbandonedSaga terminates a saga if no engine is going to take it, with log as its last
// history. Its inbox stays, so that an engine that ever does also finds it terminated.
func EndAbandonedSaga(ctx context.Context, q Querier, schema pg.Schema, id, log string) (ended bool, err error) {
	const sql = `WITH ended AS (
			UPDATE inorder.sagas s SET status = 'terminated', finished_at = inorder.saga_now(), revision = revision + 1,
				due_at = NULL, stalled_at = NULL, problem = NULL
			WHERE id = $1::text AND (problem IS NOT NULL OR ` + sagaUnknownSQL + ` OR ` + sagaOverdueSQL + ` AND NOT ` + anyEngineSQL + `)
			RETURNING id, revision, finished_at
		), logged AS (INSERT INTO inorder.saga_history (saga, revision, at, entries) SELECT *, $2::text FROM ended)
		SELECT EXISTS (SELECT FROM ended)`
	err = q.QueryRow(ctx, schema.SQL(sql), id, log).Scan(&ended)
	return ended, schema.Explain(err)
}

// SweepSagas deletes up to limit sagas that finished longer ago than the policy keeps them.
func SweepSagas(limit int, swept *int) pg.Statement {
	return pg.Exec(`WITH swept AS (
			DELETE FROM inorder.sagas WHERE id = ANY (ARRAY(
				SELECT id FROM inorder.sagas s WHERE finished_at < (SELECT inorder.saga_now() - `+sagaRetentionSQL+`)
					AND (SELECT finished_at IS NULL FROM inorder.sagas WHERE id = s.root) IS NOT TRUE
				ORDER BY finished_at LIMIT $1::integer FOR UPDATE SKIP LOCKED))
			RETURNING id, labels
		), history AS (
			DELETE FROM inorder.saga_history WHERE saga = ANY (ARRAY(SELECT id FROM swept))
		), parts AS (
			DELETE FROM inorder.saga_parts WHERE saga_id = ANY (ARRAY(SELECT id FROM swept))
		), labels AS (
			DELETE FROM inorder.saga_labels WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM inorder.saga_labels WHERE (name, value, saga_id) = (l.key, l.value, swept.id))
				FROM swept, jsonb_each_text(labels) l))
		)
		SELECT count(*) FROM swept`, limit).Into(swept)
}
