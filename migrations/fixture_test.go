package migrations_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/migrations/testdata/shop"
	"github.com/inorder/inorder/outbox"
)

// loadFixture loads what the release left, with every time moved as if that had been just now.
func loadFixture(w *world) {
	script, err := os.ReadFile("testdata/fixture.sql")
	must(w.t, err)
	parse := func(text string) time.Time {
		at, err := time.Parse(time.DateTime, strings.Replace(text, "T", " ", 1))
		must(w.t, err)
		return at
	}
	const second = `2\d{3}-\d\d-\d\d[ T]\d\d:\d\d:\d\d`
	// The youngest saga was started just before the dump.
	dumped := parse(regexp.MustCompile(`'(` + second + `)[^\n]*'new', 'checkout.v1'`).FindStringSubmatch(string(script))[1])
	age := time.Since(dumped).Truncate(time.Second) - 2*time.Second
	moved := regexp.MustCompile(second).ReplaceAllStringFunc(string(script), func(text string) string {
		return strings.Replace(parse(text).Add(age).Format(time.DateTime), " ", text[10:11], 1)
	})
	// With its transaction ids in this server's past, and its positions signed, it is no dump to inorder but the database itself.
	exec(w.t, w.superuser, `DO $$ BEGIN WHILE pg_current_xact_id() < '5000' LOOP COMMIT; END LOOP; END $$`)
	exec(w.t, w.superuser, `TRUNCATE inorder.inorder_migrations, inorder.last_seed, inorder.positions, inorder.shards;`+moved+
		`UPDATE inorder.positions SET writer = pg_current_xact_id()`)
}

// wantEveryKindOfWork keeps the fixture from losing a case when it is made anew.
func wantEveryKindOfWork(w *world) {
	got := w.column(`
		SELECT 'hold ' || reason FROM inorder.holds
		UNION SELECT 'event waiting' FROM inorder.pending_events WHERE NOT held
		UNION SELECT 'event skipped' FROM inorder.events WHERE skipped
		UNION SELECT 'parked ' || CASE WHEN shelved THEN 'shelved' WHEN adopted THEN 'adopted' ELSE cause END FROM inorder.parked
		UNION SELECT 'set aside' FROM inorder.set_aside
		UNION SELECT 'saga ' || status FROM inorder.sagas
		UNION SELECT 'inbox ' || (unnest(inbox)::json ->> 'subject') FROM inorder.sagas
		UNION SELECT 'step ' || (progress::json #>> '{steps,-1,step}') FROM inorder.sagas WHERE status = 'running' AND progress <> '{}'
		UNION SELECT 'command ' || status FROM inorder.saga_commands`)
	for kind, members := range map[string]string{
		"hold": "behind gap unavailable refused dead_letter", "event": "waiting skipped",
		"parked": "gap failed fork shelved adopted", "set": "aside",
		"saga": "running compensating completed compensated stuck", "inbox": "signal cancel",
		"step": "price reserve charge approve sleep prepare lines", "command": "deferred done refused undone",
	} {
		for member := range strings.FieldsSeq(members) {
			if !slices.Contains(got, kind+" "+member) {
				w.t.Errorf("the fixture has no %s %s", kind, member)
			}
		}
	}
}

func TestAllThatTheReleaseLeftIsFinishedAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	ctx, w := t.Context(), newWorld(t)
	loadFixture(w)
	wantEveryKindOfWork(w)
	const eventSQL = `(aggregate_type, aggregate_id, version, id, event_type, headers, payload, created_at, skipped, size)::text`
	released := w.column(`SELECT ` + eventSQL + ` FROM inorder.events`)
	must(t, migrations.Up(ctx, w.superuser, ""))
	if strays := w.column(`
		SELECT relname::text FROM pg_class WHERE relnamespace = 'inorder'::regnamespace AND (relowner <> 'inorder_owner'::regrole
			OR relkind IN ('r', 'v') AND NOT has_table_privilege('inorder_monitor', oid, 'SELECT'))
		UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'inorder'::regnamespace AND proowner <> 'inorder_owner'::regrole`); len(strays) > 0 {
		t.Errorf("%q have another owner, or no grant for monitoring: see grant_to in migration 5", strays)
	}
	for args, want := range map[string]string{
		"status": "NOT HEALTHY", "holds list": "dead-letter", "parked list": "forked", "set-aside list": "billing", "audit": "too large",
		"sagas list --status stuck": "stuck-undo", "sagas show compensated": "not approved", "inspect order given-id": "waiting",
	} {
		if got := w.inorder(0, args); !strings.Contains(got, want) {
			t.Errorf("inorder %s does not show %q:\n%s", args, want, got)
		}
	}

	add := func(order, payload string, version int64, id string, want int64) {
		event := shop.Event(order, payload)
		event.Version, event.ID = version, id
		must(t, pgx.BeginFunc(ctx, w.Connect("writer"), func(tx pgx.Tx) error {
			got, err := outbox.Append(ctx, tx, event)
			if got != want {
				t.Errorf("order %s: appended version %d, want %d", order, got, want)
			}
			return err
		}))
	}
	add("given-id", "1", 0, "published", 1)
	add("given-id", "2", 0, "waiting", 2)
	add("gap", "1", 1, "", 1)
	add("published", "4", 0, "", 4)
	add("seeded", "8", 0, "", 8)

	w.runRelay()
	parts := w.runShop()
	sagas := parts.Engine.Client
	must(t, pgx.BeginFunc(ctx, w.Connect("saga_client"), func(tx pgx.Tx) error {
		started, err := w.Start(ctx, tx, sagas, "completed", "")
		if started {
			t.Error("a finished saga started again")
		}
		return err
	}))
	must(t, shop.Approved.Send(ctx, sagas, "waiting", true))
	must(t, w.Reply(ctx, parts.Stock, shop.Reserve, "reply-deferred"))
	must(t, w.Reply(ctx, parts.Stock, shop.Release, "undo-deferred"))
	must(t, w.Reply(ctx, parts.Stock, shop.Pick, "each-deferred"))
	for _, args := range []string{
		"holds retry", "republish order lost", "parked resolve-fork order forked --consumer billing --yes", "set-aside discard 1 --consumer billing --yes",
		"sagas signal parallel packed true", "sagas cancel each-cancelled --yes", "sagas resume stuck-forward", "sagas resume stuck-undo",
	} {
		w.inorder(0, args)
	}
	awaitEqual(t, "the seeded order to meet a gap", []string{"gap"}, func() []string {
		return w.column(`SELECT cause FROM inorder.parked WHERE aggregate_id = 'seeded'`)
	})
	w.inorder(0, "parked skip order seeded --consumer billing --yes")

	want := map[string]string{
		"order published": "1, 2, 3, 4", "order backlog": "1, 2, 3", "order seeded": "8", "order skipped": "2",
		"order forked": "1, 2, 2', 3'", "order adopted": "1, 2, 2', 3'",
	}
	for order := range strings.FieldsSeq("given-id gap unavailable refused dead-letter retried lost failed shelved") {
		want["order "+order] = "1, 2"
	}
	for id := range strings.FieldsSeq(`completed new local-running local-failing command-unsent reply-deferred reply-unsent call-failing
		waiting signal-unseen signal-early sleeping parallel each-deferred stuck-forward`) {
		want["saga "+id], want["status "+id], want["order "+id] = checkedOut, "completed", "confirmed"
	}
	for id := range strings.FieldsSeq("compensated cancel-unseen undo-deferred undo-failing stuck-undo") {
		want["saga "+id], want["status "+id] = "charge, close, open, price, refund, release, reserve", "compensated"
	}
	want["saga refused"], want["status refused"] = "close, open, price", "compensated"
	want["saga each-cancelled"] = "charge, close, label, open, pick a, pick b, price, refund, release, reserve, return a, return b"
	want["status each-cancelled"] = "compensated"
	awaitEqual(t, "every effect, once", want, w.effects)
	awaitEqual(t, "nothing to be left", []string{}, func() []string {
		return w.column(`SELECT 'waiting ' || aggregate_id FROM inorder.pending_events UNION ALL SELECT 'held ' || aggregate_id FROM inorder.held_aggregates
			UNION ALL SELECT 'parked ' || aggregate_id FROM inorder.parked UNION ALL SELECT 'set aside ' || id FROM inorder.set_aside`)
	})
	awaitEqual(t, "every event to move", []string{}, func() []string { return w.column(`SELECT id FROM inorder.events`) })
	if got := w.column(`SELECT ` + eventSQL + ` FROM inorder.retained_events`); len(released) == 0 ||
		slices.ContainsFunc(released, func(event string) bool { return !slices.Contains(got, event) }) {
		t.Errorf("some of the release's %d events are not retained as they were", len(released))
	}
	add("given-id", "1", 0, "published", 1)
	add("given-id", "2", 0, "waiting", 2)
	w.inorder(0, "reconcile")
}
