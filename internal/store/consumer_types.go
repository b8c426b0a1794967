package store

import (
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// EventType names events. An empty Event stands for all of the aggregate type's.
type EventType struct{ Aggregate, Event string }

const typeRowsSQL = `unnest($2::text[], $3::text[]) k(aggregate_type, event_type)`

func typeArgs(consumer string, types []EventType) []any {
	return []any{
		consumer, column(types, func(t *EventType) string { return t.Aggregate }), column(types, func(t *EventType) string { return t.Event }),
	}
}

// FindOwed sets, for each type in owed, whether its events must wait for a replica that handles them.
func FindOwed(consumer string, owed map[EventType]bool) pg.Statement {
	return pg.Exec(`SELECT *, inorder.is_owed($1::text, aggregate_type, event_type) FROM `+typeRowsSQL,
		typeArgs(consumer, slices.Collect(maps.Keys(owed)))...).Each(scanOwed(owed))
}

func scanOwed(owed map[EventType]bool) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var t EventType
		var isOwed bool
		err := rows.Scan(&t.Aggregate, &t.Event, &isOwed)
		owed[t] = isOwed
		return err
	}
}

func addHandled(consumer string, met map[EventType]bool) pg.Statement {
	types := slices.Collect(maps.Keys(met))
	return pg.Exec(`
		INSERT INTO inorder.consumer_types AS t (consumer, aggregate_type, event_type, met, state, handled_at)
		SELECT $1::text, *, 'handled', now() FROM unnest($2::text[], $3::text[], $4::boolean[])
		ON CONFLICT (consumer, aggregate_type, event_type) DO UPDATE SET state = 'handled', handled_at = now(), met = t.met OR excluded.met,
			began_at = CASE t.state WHEN 'handled' THEN t.began_at ELSE now() END`,
		append(typeArgs(consumer, types), column(types, func(t *EventType) bool { return met[*t] }))...)
}

// addIgnored gives a type up only once no live replica handles it. During a
// deploy, a replica that ignores it may be the older one.
//
// Ignoring a whole aggregate type gives up its former handlers only if the replica has none for it.
// Otherwise it means "the rest", and a rollback or a mistyped name would lose events unnoticed.
func addIgnored(consumer string, types []EventType, handled map[EventType]bool) pg.Statement {
	stillHandled := column(slices.Collect(maps.Keys(handled)), func(t *EventType) string { return t.Aggregate })
	return pg.Exec(`
		INSERT INTO inorder.consumer_types AS t (consumer, aggregate_type, event_type, state)
		SELECT $1::text, *, 'ignored' FROM (
			SELECT * FROM `+typeRowsSQL+`
			UNION
			SELECT t.aggregate_type, t.event_type FROM `+typeRowsSQL+`, inorder.consumer_types t
			WHERE k.event_type = '' AND k.aggregate_type <> ALL ($4::text[])
			  AND t.consumer = $1::text AND t.aggregate_type = k.aggregate_type AND t.state = 'handled') given_up
		ON CONFLICT (consumer, aggregate_type, event_type) DO UPDATE SET state = 'ignored'
		WHERE t.state = 'passed' OR t.state = 'handled' AND t.handled_at < now() - `+replicaLifeSQL,
		append(typeArgs(consumer, types), stillHandled)...)
}

func addPassed(consumer string, passed map[EventType]int64) pg.Statement {
	types := slices.Collect(maps.Keys(passed))
	return pg.Exec(`
		INSERT INTO inorder.consumer_types AS t (consumer, aggregate_type, event_type, passed, state)
		SELECT $1::text, *, 'passed' FROM unnest($2::text[], $3::text[], $4::bigint[])
		ON CONFLICT (consumer, aggregate_type, event_type) DO UPDATE SET passed = t.passed + excluded.passed`,
		append(typeArgs(consumer, types), column(types, func(t *EventType) int64 { return passed[*t] }))...)
}
