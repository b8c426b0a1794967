package store_test

import (
	"testing"
	"time"

	"github.com/inorder/inorder/internal/testharness/cold"
)

// orderSQL is an order of 277 bytes of JSON, for the number i.
const orderSQL = `convert_to(rpad(format(
	'{"order_id":"order-%s","customer_id":"%s","status":"placed","currency":"EUR","total_cents":%s,"items":[{"sku":"SKU-%s","quantity":%s,"price_cents":%s},' ||
	'{"sku":"SKU-%s","quantity":1,"price_cents":%s}],"placed_at":"2026-03-%sT10:%s:00Z"}',
	lpad(i::text, 9, '0'), left(md5(i::text), 12), i * 7919 % 100000, i * 31 % 9000, i % 5 + 1, i * 613 % 10000, i * 17 % 9000, i * 389 % 10000,
	i % 18 + 10, i % 50 + 10), 277), 'UTF8')`

const orderIDSQL = `'order-' || lpad(i::text, 9, '0')`

func (f outboxFixture) appendOrders(first, n int) {
	f.Helper()
	f.exec(`SELECT count(append('order', `+orderIDSQL+`, 'OrderPlaced', `+orderSQL+`)) FROM generate_series($1::bigint, $1::bigint + $2::bigint - 1) i`, first, n)
}

// walOfAnAppend is measured after a checkpoint, when each page that is touched is logged whole.
func (f outboxFixture) walOfAnAppend(first int) int {
	f.Helper()
	const appends = 1000
	f.exec(`VACUUM events`)
	f.exec(`CHECKPOINT`)
	before := valueOf[string](f, `SELECT pg_current_wal_insert_lsn()::text`)
	f.appendOrders(first, appends)
	return valueOf[int](f, `SELECT (pg_current_wal_insert_lsn() - $1::text::pg_lsn)::bigint`, before) / appends
}

func TestNeitherAnAppendsWALNorAnEventsDiskGrowsWithWhatIsRetained(t *testing.T) {
	const retained = 60_000
	f := newOutbox(t)
	empty := f.walOfAnAppend(0)
	f.appendOrders(1000, retained-2000)
	unmoved := f.walOfAnAppend(retained - 1000)
	rows := valueOf[int](f, `SELECT pg_total_relation_size('events')`) / retained
	f.moveAll()
	blocks := valueOf[int](f, `SELECT pg_total_relation_size('blocks')`) / retained
	aged := f.walOfAnAppend(retained)
	t.Logf("WAL of an append: %d B when empty, %d B unmoved, %d B aged. Disk: %d B as a row, %d B in a block.", empty, unmoved, aged, rows, blocks)
	if unmoved < 2*empty {
		t.Errorf("so few events cannot show the growth: %d B against %d B", unmoved, empty)
	}
	if aged*10 > empty*13 {
		t.Errorf("an append writes %d B of WAL, against %d B when empty", aged, empty)
	}
	if blocks > 655/3 {
		t.Errorf("a retained event takes %d B", blocks)
	}
}

func TestFillStoresWhatMovesWould(t *testing.T) {
	f := newOutbox(t)
	const shape = `SELECT array_agg(md5((shard, hashes, first_versions, last_versions, event_count, bytes)::text) ORDER BY shard, number)
		|| (SELECT md5(string_agg(aggregate_id || next_version, ',' ORDER BY aggregate_id)) FROM cursors) FROM blocks`
	f.exec(`SELECT append('order', (i % 900)::text, 'E', i::text::bytea) FROM generate_series(0, 2999) i`)
	f.moveAll()
	moved := valueOf[[]string](f, shape)
	f.exec(`TRUNCATE blocks, cursors`)
	check(t, cold.Fill(t.Context(), f.db, 3000, time.Hour, `'order', (i % 900)::text, i / 900 + 1, 'E', i::text::bytea`))
	want(f, moved, shape)
}

func TestALookupOpensOnlyTheBlocksThatHaveItsVersions(t *testing.T) {
	f := newOutbox(t)
	check(t, cold.Fill(t.Context(), f.db, 30_000, time.Hour, `'order', 'long', i + 1, 'E', sha256(i::text::bytea)`))
	chunksRead := func(sql string) (chunks int) {
		const count = `SELECT pg_stat_get_xact_tuples_returned(indexrelid) FROM pg_index
			WHERE indrelid = (SELECT reltoastrelid FROM pg_class WHERE oid = 'blocks'::regclass)`
		tx, before := f.begin(""), 0
		check(t, tx.QueryRow(t.Context(), count).Scan(&before))
		_, err := tx.Exec(t.Context(), sql)
		check(t, err)
		check(t, tx.QueryRow(t.Context(), count).Scan(&chunks))
		check(t, tx.Rollback(t.Context()))
		return chunks - before
	}
	all := chunksRead(`SELECT count(id) FROM retained_events`)
	for _, lookup := range []string{`('order', 'long', 15001, 15002)`, `('order', 'long', 1001) LIMIT 10`, `('order', 'absent')`} {
		if got := chunksRead(`SELECT id FROM retained_events_of` + lookup); got*20 >= all {
			t.Errorf("%s read %d of %d chunks", lookup, got, all)
		}
	}
}
