package store

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Relative is a saga, or one of its descendants.
type Relative struct {
	ID, Instance, Status string
	// Root is its outermost parent, if it has one and that is still stored.
	Root     string
	Finished bool
}

const relativesSQL = `SELECT id, instance::text, status, coalesce((SELECT id FROM inorder.sagas WHERE id = s.root), ''), finished_at IS NOT NULL
	FROM inorder.sagas s WHERE `

// SagaFamily finds a saga and all whose outermost parent it is. It reads every saga.
func SagaFamily(id string, family *[]Relative) pg.Statement {
	return pg.Collect(family, pgx.RowToStructByPos, pg.Exec(relativesSQL+`$1::text IN (id, root) ORDER BY id`, id))
}

// SagaTraces is where a database has something of a saga or its descendants.
type SagaTraces struct {
	ID string
	// Family is empty in a participant's database, and once the saga is swept.
	Family []Relative
	// Unanswered names a command that is parked or deferred, if there is one whose saga is not in Family.
	Unanswered string

	streams   map[outbox.Aggregate]bool
	instances map[string]bool
	commands  []string
	setAside  []int64
}

// Streams returns the aggregates that hold the saga's commands and replies.
func (t *SagaTraces) Streams() []outbox.Aggregate { return slices.Collect(maps.Keys(t.streams)) }

// sagaRef is the fields of a command or a reply that name it.
type sagaRef struct {
	CommandID string `json:"command_id"`
	SagaID    string `json:"saga_id"`
	RootID    string `json:"root_id"`
	Instance  string `json:"instance"`
}

// owns reports whether a text is one of the saga's commands or replies, and notes its instance. It
// is decoded here because PostgreSQL refuses some JSON that Go writes.
func (t *SagaTraces) owns(text []byte) (ref sagaRef, ok bool) {
	_ = json.Unmarshal(text, &ref) // What is not JSON names no saga.
	ok = ref.CommandID != "" && ref.Instance != "" && (ref.SagaID == t.ID || ref.RootID == t.ID)
	if ok && uuidForm.MatchString(ref.Instance) { // A short one would begin other ids too.
		t.instances[ref.Instance] = true
	}
	return ref, ok
}

// SharedByStreams is how much of its instance begins the id of each of a saga's streams.
const SharedByStreams = len("01234567-89ab-cdef-0123-")

func (t *SagaTraces) noteUnanswered(ref sagaRef, what string) {
	if !slices.ContainsFunc(t.Family, func(r Relative) bool { return strings.HasPrefix(ref.Instance, r.Instance[:SharedByStreams]) }) {
		t.Unanswered = what
	}
}

var (
	// plainRun matches what every JSON encoder writes as it is.
	plainRun = regexp.MustCompile(`[a-zA-Z0-9_-]+`)
	uuidForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// mayBeOfSagaSQL picks the commands and replies that have the bytes $1.
const mayBeOfSagaSQL = `(aggregate_type LIKE '%.commands' OR event_type = 'Reply') AND position($1::bytea IN payload) > 0`

// TraceSaga fills in t, given its ID and Family. Only a payload says whose a command or a
// reply is, so it opens every block, and calls progress with how many it has.
func (s *Store) TraceSaga(ctx context.Context, t *SagaTraces, progress func(blocks int)) error {
	t.streams, t.instances = map[outbox.Aggregate]bool{}, map[string]bool{}
	needle := []byte(slices.MaxFunc(append(plainRun.FindAllString(t.ID, -1), ""), func(a, b string) int { return len(a) - len(b) }))
	events := func(from, and string, args ...any) pg.Statement {
		sql := `SELECT aggregate_type, aggregate_id, event_type, payload FROM inorder.` + from + ` WHERE ` + mayBeOfSagaSQL + and
		return pg.Exec(sql, append([]any{needle}, args...)...).Each(func(rows pgx.Rows) error {
			var e outbox.Event
			err := rows.Scan(&e.Aggregate.Type, &e.Aggregate.ID, &e.Type, &e.Payload)
			if ref, ok := t.owns(e.Payload); ok && strings.HasPrefix(e.Aggregate.ID, ref.Instance) {
				t.streams[e.Aggregate] = true
				if from == "parked" && strings.HasSuffix(e.Aggregate.Type, ".commands") {
					t.noteUnanswered(ref, "its command "+e.Type+" is parked")
				}
			}
			return err
		})
	}
	// Each is read before the place that its rows move to. These may take longer than the store allows.
	err := s.db.Run(ctx, events("parked", ""), t.findRecords(needle), t.findSetAside(needle), events("events", ""))
	for shard, opened := Shard(0), 0; shard < Shards && err == nil; shard++ {
		err = s.eachBlocks(ctx, shard, func(blocks Blocks) error {
			opened += len(blocks.Numbers)
			defer progress(opened)
			return s.Run(ctx, events("retained_events", ` AND shard = $2::smallint AND block = ANY ($3::bigint[])`, shard, blocks.Numbers))
		})
	}
	if err != nil {
		return err
	}
	return s.db.Run(ctx, t.findStreams())
}

func (t *SagaTraces) findRecords(needle []byte) pg.Statement {
	return pg.Exec(`
		SELECT id, status = 'deferred', name, reply FROM inorder.saga_commands WHERE strpos(reply, $1::text) > 0
		UNION ALL
		SELECT id, false, '', reply FROM inorder.saga_replies WHERE strpos(reply, $1::text) > 0`, string(needle),
	).Each(func(rows pgx.Rows) error {
		var (
			id, name string
			deferred bool
			reply    []byte
		)
		err := rows.Scan(&id, &deferred, &name, &reply)
		if ref, ok := t.owns(reply); ok {
			if t.commands = append(t.commands, id); deferred {
				t.noteUnanswered(ref, "the reply to its command "+name+" is deferred")
			}
		}
		return err
	})
}

func (t *SagaTraces) findSetAside(needle []byte) pg.Statement {
	return pg.Exec(`SELECT id, payload FROM inorder.set_aside WHERE position($1::bytea IN payload) > 0`, needle).Each(func(rows pgx.Rows) error {
		var (
			id      int64
			payload []byte
		)
		err := rows.Scan(&id, &payload)
		if _, ok := t.owns(payload); ok {
			t.setAside = append(t.setAside, id)
		}
		return err
	})
}

// findStreams adds the streams that the instances name. They may have only a cursor, or a payload that does not decode.
func (t *SagaTraces) findStreams() pg.Statement {
	prefixes := slices.Collect(maps.Keys(t.instances))
	for _, relative := range t.Family {
		prefixes = append(prefixes, relative.Instance[:SharedByStreams])
	}
	const begins = `aggregate_id >= prefix AND aggregate_id < prefix || '~'`
	return pg.Exec(`
		WITH named AS MATERIALIZED (SELECT * FROM `+namedSetAsideSQL+`), types AS MATERIALIZED `+distinctOf("inorder.cursors", "aggregate_type")+`
		SELECT stream.* FROM unnest($1::text[]) prefix, LATERAL (
			SELECT c.* FROM types, LATERAL (SELECT aggregate_type, aggregate_id FROM inorder.cursors WHERE aggregate_type = value AND `+begins+` OFFSET 0) c
			UNION ALL
			SELECT aggregate_type, aggregate_id FROM inorder.consumer_cursors WHERE `+begins+`
			UNION ALL
			SELECT aggregate_type, aggregate_id FROM named WHERE aggregate_type IS NOT NULL AND `+begins+`) stream`, prefixes,
	).Each(func(rows pgx.Rows) error {
		stream, err := pgx.RowToStructByPos[outbox.Aggregate](rows)
		t.streams[stream] = true
		return err
	})
}

func (t *SagaTraces) familyIDs() []string {
	return column(t.Family, func(r *Relative) string { return r.ID })
}

// LockFamily locks the sagas of t, and reads them as they are now.
func (t *SagaTraces) LockFamily(family *[]Relative) pg.Statement {
	return pg.Collect(family, pgx.RowToStructByPos, pg.Exec(relativesSQL+`id = ANY ($1::text[]) ORDER BY id FOR UPDATE`, t.familyIDs()))
}

// Erase removes all of t but its streams. Run it after erasing those: a parked command that ends leaves its error behind.
func (t *SagaTraces) Erase(n *Erased) []pg.Statement {
	ids := t.familyIDs()
	return []pg.Statement{
		pg.Exec(`DELETE FROM inorder.saga_labels x USING inorder.sagas s, jsonb_each_text(s.labels) l
			WHERE s.id = ANY ($1::text[]) AND (x.name, x.value, x.saga_id) = (l.key, l.value, s.id)`, ids),
		pg.Exec(`DELETE FROM inorder.saga_history WHERE saga = ANY ($1::text[])`, ids),
		pg.Exec(`DELETE FROM inorder.saga_parts WHERE saga_id = ANY ($1::text[])`, ids),
		counting(&n.Sagas, `UPDATE inorder.sagas SET erased = true, state = 'null', progress = '{}', inbox = '{}', has_parts = false,
				trace = NULL, labels = NULL, problem = NULL, signal_ids = NULL, due_at = NULL, revision = revision + 1
			WHERE id = ANY ($1::text[]) AND NOT erased`, ids),
		// The record stays, as after a sweep. A deferred one has only ids, which its reply will need.
		counting(&n.Replies, `UPDATE inorder.saga_commands SET reply = '{}' WHERE id = ANY ($1::text[]) AND status <> 'deferred' AND reply <> '{}'`, t.commands),
		counting(&n.Replies, `DELETE FROM inorder.saga_replies WHERE id = ANY ($1::text[])`, t.commands),
		pg.Exec(`INSERT INTO inorder.erasures (aggregate_type, aggregate_id, through, created_by) SELECT '', unnest($1::text[]), 0, now()`,
			slices.Collect(maps.Keys(t.instances))),
		counting(&n.SetAside, `DELETE FROM inorder.set_aside WHERE id = ANY ($1::bigint[])`, t.setAside),
		counting(&n.Errors, `DELETE FROM inorder.saga_command_failures WHERE strpos(last_error, $1::text) > 0`, SagaMention(t.ID)),
		eraseNotes(n, isSagaActionSQL, append(ids, t.ID)),
	}
}

// WasAudited finds whether the audit log has such an entry.
func WasAudited(action, subject string, found *bool) pg.Statement {
	return pg.Exec(`SELECT EXISTS (SELECT FROM inorder.audit WHERE action = $1::text AND subject = $2::text)`, action, subject).Into(found)
}
