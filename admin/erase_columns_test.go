package admin_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// The columns that hold users' data. The tests of erasure find the secret in each of them before it, and in none after.
var (
	inOutbox      = strings.Fields(`audit.note blocks.events events.headers events.payload holds.last_error`)
	inConsumer    = strings.Fields(`audit.note parked.headers parked.last_error parked.payload set_aside.headers set_aside.payload set_aside.reason set_aside.uuid`)
	inEngine      = strings.Fields(`audit.note blocks.events parked.last_error parked.payload saga_history.entries saga_labels.value saga_parts.body sagas.inbox sagas.labels sagas.problem sagas.progress sagas.state sagas.trace set_aside.payload`)
	inParticipant = strings.Fields(`events.payload parked.last_error parked.payload saga_command_failures.last_error saga_commands.reply saga_replies.reply`)
	// These are hashes of users' data. They are replaced, or go with their rows.
	digests = strings.Fields(`given_ids.digest sagas.signal_ids set_aside.digest`)
)

// keptByErasure has, for each table, the columns that hold only ids, names, and inorder's own words.
const keptByErasure = `
	audit                  role actor action subject detail
	cold_event             aggregate_type aggregate_id id event_type
	consumer_cursors       consumer aggregate_type aggregate_id last_id was_last_id outbox
	consumer_losses        consumer topic cause
	consumer_positions     consumer topic topic_id
	consumer_replicas      consumer topic id
	consumer_topics        consumer topic group_name
	consumer_types         consumer aggregate_type event_type state
	consumers              name
	cursors                aggregate_type aggregate_id last_id
	erasures               aggregate_type aggregate_id
	events                 aggregate_type aggregate_id id event_type
	given_ids              id
	holds                  aggregate_type aggregate_id reason
	parked                 consumer aggregate_type aggregate_id id topic cause event_type previous_id outbox
	policy_statements      setting subject value
	relays                 id troubles
	saga_command_failures  aggregate_type event_type
	saga_commands          id status participant name reply_to
	saga_definitions       definition steps signals
	saga_engines           definition engine
	saga_history           saga
	saga_labels            name saga_id
	saga_parts             saga_id name
	saga_replies           id
	sagas                  id definition outline status root
	set_aside              consumer topic
	shards                 owner`

func TestErasureKnowsEveryColumnThatCouldHoldUsersData(t *testing.T) {
	f := setUp(t)
	known := slices.Concat(inOutbox, inConsumer, inEngine, inParticipant, digests, []string{"cold_event.headers", "cold_event.payload"})
	for line := range strings.Lines(strings.TrimSpace(keptByErasure)) {
		words := strings.Fields(line)
		for _, column := range words[1:] {
			known = append(known, words[0]+"."+column)
		}
	}
	rows, _ := f.db.Pool.Query(t.Context(), `
		SELECT relname || '.' || attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		WHERE relnamespace = $1::text::regnamespace AND relkind IN ('r', 'p', 'm', 'c') AND attnum > 0 AND NOT attisdropped
		  AND atttypid <> ALL ('{boolean,smallint,integer,bigint,integer[],bigint[],int8range,timestamptz,interval,uuid,xid8,pg_snapshot}'::regtype[])`,
		f.db.Schema)
	columns := must(pgx.CollectRows(rows, pgx.RowTo[string]))
	for _, column := range columns {
		if !slices.Contains(known, column) {
			t.Errorf("%s could hold users' data: have an erasure clear it, or list it as kept, here and in docs/erasing.md", column)
		}
	}
	for _, column := range known {
		if !slices.Contains(columns, column) {
			t.Errorf("there is no column %s", column)
		}
	}
}
