package migrations_test

import (
	"context"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/migrations/testdata/shop"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// A world is an installation of release 1d70eb5, with that release's roles and grants.
type world struct {
	shop.Shop
	t         *testing.T
	url       string
	superuser *pgxpool.Pool
}

func newWorld(t *testing.T) *world {
	t.Helper()
	// Roles belong to a whole server.
	server, cluster := testharness.Postgres(t, localpg.Options{}), testharness.FakeKafka(t)
	for _, topic := range shop.Topics {
		must(t, cluster.CreateTopic(t.Context(), topic, 2, nil))
	}
	pools := &shop.Pools{URL: server.URL()}
	t.Cleanup(pools.Close)
	superuser, err := pgxpool.New(t.Context(), server.URL())
	must(t, err)
	t.Cleanup(superuser.Close)

	roles, err := os.ReadFile("testdata/roles.sql")
	must(t, err)
	exec(t, superuser, `CREATE ROLE inorder_owner; CREATE SCHEMA inorder AUTHORIZATION inorder_owner;
		SET ROLE inorder_owner;`+releasedSQL(t)+`RESET ROLE;`+string(roles)+shop.Tables+`;
		CREATE ROLE inorder_app IN ROLE inorder_writer, inorder_saga_client`)
	w := &world{Shop: shop.Shop{Brokers: cluster.Brokers(), Connect: pools.Connect}, t: t, url: server.URL(), superuser: superuser}
	for _, role := range w.column(`SELECT rolname::text FROM pg_roles WHERE rolname LIKE 'inorder\_%'`) {
		exec(t, superuser, `ALTER ROLE `+role+` LOGIN PASSWORD '`+shop.Password+`'`)
	}
	return w
}

func (w *world) column(query string) []string {
	w.t.Helper()
	rows, _ := w.superuser.Query(w.t.Context(), query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(w.t, err)
	return values
}

// run keeps a part of today's code running until the test ends.
func (w *world) run(run func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(w.t.Context()); err != nil {
			w.t.Errorf("a part ended: %v", err)
		}
	})
	w.t.Cleanup(running.Wait)
}

func (w *world) runRelay() {
	publisher, err := kafka.NewPublisher(kafka.Config{Brokers: w.Brokers})
	must(w.t, err)
	w.t.Cleanup(func() { must(w.t, publisher.Close()) })
	r, err := relay.New(w.Connect("relay"), publisher, relay.Config{MoveAfter: 200 * time.Millisecond})
	must(w.t, err)
	w.run(r.Run)
}

func (w *world) runShop() shop.Parts {
	parts, err := w.Wire(saga.Config{})
	must(w.t, err)
	w.run(parts.Engine.Run)
	w.run(parts.Router.Run)
	return parts
}

func (w *world) command(path, role string, args ...string) testharness.Command {
	login, err := url.Parse(w.url)
	must(w.t, err)
	login.User = url.UserPassword("inorder_"+role, shop.Password)
	return testharness.Command{Path: path, Args: args, Env: []string{"DATABASE_URL=" + login.String(), "KAFKA_BROKERS=" + strings.Join(w.Brokers, ",")}}
}

// inorder runs today's command as an operator, and fails the test if it exits with another code.
func (w *world) inorder(wantCode int, args string) string {
	w.t.Helper()
	child := testharness.Spawn(w.t, w.command(testharness.Build(w.t, "../cmd/inorder"), "operator", strings.Fields(args)...))
	if code, err := child.Wait(w.t.Context()); code != wantCode || err != nil {
		w.t.Fatalf("inorder %s: exit code %d, %v\n%s", args, code, err, child.Output())
	}
	return child.Output()
}

// effects lists each order's effects in the order applied, and each saga's sorted, because its branches overlap.
func (w *world) effects() map[string]string {
	w.t.Helper()
	effects := map[string]string{}
	for _, row := range w.column(`
		SELECT subject || ': ' || string_agg(what, ', ' ORDER BY CASE WHEN subject LIKE 'order %' THEN n END, what COLLATE "C")
		FROM effects GROUP BY subject
		UNION ALL SELECT 'status ' || id || ': ' || status FROM inorder.sagas`) {
		subject, what, _ := strings.Cut(row, ": ")
		effects[subject] = what
	}
	return effects
}

// The effects of a saga that went all the way.
const checkedOut = "charge, confirm, label, open, pick a, pick b, price, reserve"

// awaitEqual waits until got returns want, and shows the difference if it never does.
func awaitEqual[T any](t *testing.T, what string, want T, got func() T) {
	t.Helper()
	diff := ""
	defer func() {
		if diff != "" {
			t.Logf("(-want +got)\n%s", diff)
		}
	}()
	testharness.Eventually(t, what, func() bool {
		diff = cmp.Diff(want, got())
		return diff == ""
	})
}
