package relay_test

import (
	"testing"

	"github.com/inorder/inorder/relay"
)

func TestStraysBetweenEventsThatStayHotDoNotWaitForTheReconciliation(t *testing.T) {
	f := newFixture(t)
	// Each shard begins and ends in an event that waits behind a gap, so neither end is a stray.
	const gapInEachShard = `SELECT count(append($1, id, 'E', '', 2)) FROM (
		SELECT min(n)::text AS id FROM generate_series(1, 1000) n GROUP BY shard_of(aggregate_hash($1, n::text))) ids`
	f.exec(gapInEachShard, "before")
	stop := f.start(relay.Config{})
	f.awaitSQL(`SELECT count(*) = 32 FROM holds`)
	stop()
	f.appendMany("order", 1, 2)
	f.exec(`UPDATE positions SET snapshot = pg_current_snapshot(), writer = DEFAULT`) // as if they had been read
	f.exec(gapInEachShard, "after")

	f.start(relay.Config{MoveAfter: brief})
	f.awaitVersions("0", 1, 2)
}
