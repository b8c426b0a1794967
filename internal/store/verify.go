package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Frozen is a database as it was at one instant, from which one table of cursors is streamed.
type Frozen struct {
	tx     pgx.Tx
	schema pg.Schema
	rows   pgx.Rows
	cancel context.CancelFunc
}

// Freeze takes the snapshot, and keeps a connection until [Frozen.Close].
func Freeze(ctx context.Context, db pg.DB) (*Frozen, error) {
	tx, err := db.Pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
	if err != nil {
		return nil, db.Schema.Explain(err)
	}
	f := &Frozen{tx: tx, schema: db.Schema}
	// Rows that a policy hid would pass for missing, or hide what is.
	_, err = tx.Exec(ctx, `SELECT set_config('row_security', 'off', true), set_config('statement_timeout', '0', true),
		set_config('idle_in_transaction_session_timeout', '0', true)`)
	if err != nil {
		f.Close(ctx)
		return nil, err
	}
	return f, nil
}

// Close does not read the rest of a stream.
func (f *Frozen) Close(ctx context.Context) {
	if f.rows != nil {
		f.cancel()
		f.rows.Close()
	}
	_ = f.tx.Rollback(ctx) // It wrote nothing.
}

// stream returns a function that scans the next row into dest, and is false after the last.
func (f *Frozen) stream(ctx context.Context, sql string, args []any, dest ...any) func() (bool, error) {
	ctx, f.cancel = context.WithCancel(ctx)
	f.rows, _ = f.tx.Query(ctx, f.schema.SQL(sql+` ORDER BY aggregate_type, aggregate_id`), args...) // The rows carry the error.
	return func() (bool, error) {
		if !f.rows.Next() {
			return false, f.rows.Err()
		}
		return true, f.rows.Scan(dest...)
	}
}

// Published is a producer's cursor.
type Published struct {
	outbox.Aggregate
	Next       int64
	LastID     string
	AdvancedAt time.Time
	// LastSeeded is the last version that seeding passed, or 0.
	LastSeeded int64
}

// Published streams the cursors of the given types into p, in the order of their aggregates.
func (f *Frozen) Published(ctx context.Context, types []string, p *Published) (next func() (bool, error)) {
	return f.stream(ctx, `SELECT aggregate_type, aggregate_id, next_version, last_id, advanced_at, coalesce(upper(seeded) - 1, 0) FROM inorder.cursors
		WHERE aggregate_type = ANY ($1::text[])`, []any{types}, &p.Type, &p.ID, &p.Next, &p.LastID, &p.AdvancedAt, &p.LastSeeded)
}

// Consumed is a consumer's cursor. Next is 0 if it has none.
type Consumed struct {
	outbox.Aggregate
	Next, First    int64
	LastID, Outbox string
	// Uncompared is as in a cursor.Applied. Only [Frozen.Consumed] sets it.
	Uncompared int64
	// Parked is the versions from Next on that wait their turn. Only [ReadConsumed] sets it.
	Parked Versions
}

// Consumed streams a consumer's cursors of the given types into c, in the order of their aggregates.
func (f *Frozen) Consumed(ctx context.Context, consumer string, types []string, c *Consumed) (next func() (bool, error)) {
	return f.stream(ctx, `SELECT aggregate_type, aggregate_id, next_version, first_version, last_id, outbox, coalesce(uncompared, 0)
		FROM inorder.consumer_cursors WHERE consumer = $1::text AND aggregate_type = ANY ($2::text[])`,
		[]any{consumer, types}, &c.Type, &c.ID, &c.Next, &c.First, &c.LastID, &c.Outbox, &c.Uncompared)
}

// ReadConsumed fills in the consumer's cursor for each of the producer's, with what is parked at the same instant.
// Another history's event does not stand in for the producer's last one. Those before it are checked when their turn comes.
func ReadConsumed(consumer string, published []Published, cursors []Consumed) pg.Statement {
	const same = `consumer = $1::text AND aggregate_type = t.type AND aggregate_id = t.id`
	return pg.Exec(`
		SELECT n, coalesce(next_version, 0), coalesce(first_version, 1), coalesce(last_id, ''), coalesce(outbox, ''),
		       (SELECT `+versionsSQL+` FROM inorder.parked WHERE `+same+` AND cause NOT IN ('fork', 'conflict')
		        AND (version <> t.last OR t.last_event IN ('', id)))
		FROM unnest($2::text[], $3::text[], $4::bigint[], $5::text[]) WITH ORDINALITY t(type, id, last, last_event, n)
		LEFT JOIN LATERAL (SELECT * FROM inorder.consumer_cursors WHERE `+same+` OFFSET 0) c ON true`,
		consumer, column(published, func(p *Published) string { return p.Type }), column(published, func(p *Published) string { return p.ID }),
		column(published, func(p *Published) int64 { return p.Next - 1 }), column(published, func(p *Published) string { return p.LastID }),
	).Each(func(rows pgx.Rows) error {
		var (
			n      int
			c      Consumed
			parked multirange
		)
		if err := rows.Scan(&n, &c.Next, &c.First, &c.LastID, &c.Outbox, &parked); err != nil {
			return err
		}
		c.Aggregate, c.Parked = published[n-1].Aggregate, versionsOf(parked)
		cursors[n-1] = c
		return nil
	})
}

// History is what an outbox still has of some versions of an aggregate. Set the first four fields for [ReadHistories].
type History struct {
	outbox.Aggregate
	Interval
	// Probe is the version whose id is wanted, and Start the time to compare with.
	Probe int64
	Start time.Time

	// Retained has an event each, of which Markers were skipped. Seeded never had one here.
	Retained, Markers, Seeded Versions
	// LastEarly is the last retained version that was created before Start, or 0.
	LastEarly int64
	// ProbeID is empty if there is no such event. Next is the cursor as it is now.
	ProbeID string
	Next    int64
}

// ReadHistories fills in the histories. A cursor from before seeds were recorded shows one only until its next event.
func ReadHistories(histories []History) pg.Statement {
	return pg.Exec(`
		SELECT n, e.*, coalesce((SELECT id FROM `+retainedOf("t", "t.probe", "t.probe")+` WHERE t.probe > 0), ''), coalesce(c.next_version, 1),
		       multirange(coalesce(c.seeded, CASE WHEN c.last_id = '' THEN int8range(1, c.next_version) END))
		FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::timestamptz[])
			WITH ORDINALITY t(aggregate_type, aggregate_id, first, last, probe, start, n)
		CROSS JOIN LATERAL (SELECT `+versionsSQL+`, `+versionsSQL+` FILTER (WHERE skipped), coalesce(max(version) FILTER (WHERE created_at < t.start), 0)
		                    FROM `+retainedOf("t", "t.first", "t.last")+`) e(retained, markers, early)
		LEFT JOIN LATERAL (SELECT * FROM inorder.cursors WHERE aggregate_type = t.aggregate_type AND aggregate_id = t.aggregate_id OFFSET 0) c ON true`,
		column(histories, func(h *History) string { return h.Type }),
		column(histories, func(h *History) string { return h.ID }),
		column(histories, func(h *History) int64 { return h.From }),
		column(histories, func(h *History) int64 { return h.Through }),
		column(histories, func(h *History) int64 { return h.Probe }),
		column(histories, func(h *History) time.Time { return h.Start }),
	).Each(func(rows pgx.Rows) error {
		var (
			n                         int
			retained, markers, seeded multirange
			early, next               int64
			probeID                   string
		)
		if err := rows.Scan(&n, &retained, &markers, &early, &probeID, &next, &seeded); err != nil {
			return err
		}
		h := &histories[n-1]
		h.Retained, h.Markers, h.Seeded = versionsOf(retained), versionsOf(markers), versionsOf(seeded)
		h.LastEarly, h.ProbeID, h.Next = early, probeID, next
		return nil
	})
}

// KnowsOnlyOthers finds whether a consumer has had events of these types from other outboxes, and none from this one.
func KnowsOnlyOthers(consumer string, types []string, identity string, only *bool) pg.Statement {
	const cursors = `SELECT FROM inorder.consumer_cursors WHERE consumer = $1::text AND aggregate_type = ANY ($2::text[]) AND outbox `
	return pg.Exec(`SELECT NOT EXISTS (`+cursors+`= $3::text) AND EXISTS (`+cursors+`<> '')`, consumer, types, identity).Into(only)
}

// BeginAt gives a consumer a cursor at a version, as if that were the first that it had met, unless it has one.
func BeginAt(consumer string, first Versioned) pg.Statement {
	return pg.Exec(`
		INSERT INTO inorder.consumer_cursors (consumer, aggregate_type, aggregate_id, next_version, first_version, last_id, latest_at)
		VALUES ($1::text, $2::text, $3::text, $4::bigint, $4::bigint, '', $5::timestamptz) ON CONFLICT DO NOTHING`,
		consumer, first.Type, first.ID, first.Version, time.Time{})
}

// HandOver parks an event for any replica of a consumer to judge, as if it had just arrived.
func HandOver(consumer string, event *outbox.Event) pg.Statement {
	p := Parkable{Event: *event}
	if p.Event.Payload == nil {
		p.Event.Payload = []byte{}
	}
	return pg.Exec(insertParkedSQL+`VALUES (`+parkableSQL+`, 'gap', 0, '', clock_timestamp(), true) ON CONFLICT DO NOTHING`, p.args(consumer)...)
}

// HoldRegistration reads a consumer's registration, and holds off a reset until the transaction ends.
func HoldRegistration(schema pg.Schema, consumer string, r *Registration) []pg.Statement {
	return []pg.Statement{shareConsumer(schema, consumer), ReadRegistration(consumer, r)}
}
