package stacks_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/internal/testharness/tether"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
)

func connect(t *testing.T, url string, adjust func(*pgxpool.Config)) *pgxpool.Pool {
	config := must(pgxpool.ParseConfig(url))(t)
	if adjust != nil {
		adjust(config)
	}
	pool := must(pgxpool.NewWithConfig(context.Background(), config))(t)
	t.Cleanup(pool.Close)
	return pool
}

// runOn runs a service and the scenario, each in a new schema, with one pool for everything.
func runOn(t *testing.T, pool *pgxpool.Pool, prefix string) {
	s := scenario{schema: prefix + rand.Text()[:8], pool: func(string) *pgxpool.Pool { return pool }}
	t.Cleanup(func() {
		must(pool.Exec(context.Background(), `DROP SCHEMA IF EXISTS `+pg.Schema(s.schema).Quoted()+` CASCADE`))(t)
	})
	runService(t, pool, s.schema+"s")
	s.run(t)
}

func eachMode(t *testing.T, url string, modes ...pgx.QueryExecMode) {
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			runOn(t, connect(t, url, func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = mode }), "mode")
		})
	}
}

func TestEachQueryMode(t *testing.T) {
	t.Parallel()
	eachMode(t, testharness.PostgresURL(t), pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe,
		pgx.QueryExecModeDescribeExec, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol)
}

func TestSmallPools(t *testing.T) {
	t.Parallel()
	for _, size := range []int32{1, 2} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			runOn(t, connect(t, testharness.PostgresURL(t), func(c *pgxpool.Config) { c.MaxConns = size }), "pool")
		})
	}
}

// The schemas share connections, and use the same aggregates, event ids, consumers and saga ids.
func TestSeveralSchemasInOneDatabase(t *testing.T) {
	t.Parallel()
	pool := connect(t, testharness.PostgresURL(t), nil)
	var all sync.WaitGroup
	for _, prefix := range []string{"shop", `Shop's "EU" $$ $1 inorder.`} {
		all.Go(func() { t.Run(prefix, func(t *testing.T) { runOn(t, pool, prefix) }) })
	}
	all.Wait()
}

func TestPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	var major, minor int
	must(fmt.Sscanf(output(t, "", "pgbouncer", "--version"), "PgBouncer %d.%d", &major, &minor))(t)
	modes, settings := []pgx.QueryExecMode{pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol}, ""
	if major > 1 || minor >= 22 { // The first to see that DISCARD ALL drops prepared statements.
		modes, settings = append(modes, pgx.QueryExecModeCacheStatement), "max_prepared_statements = 200"
	}
	url := startPgBouncer(t, settings)
	eachMode(t, url, modes...)

	conn := must(pgx.Connect(t.Context(), url))(t)
	defer conn.Close(t.Context())
	if err := store.Listen(t.Context(), conn); !errors.Is(err, store.ErrPooler) {
		t.Errorf("listening gave %v; notifications would reach PgBouncer's other clients", err)
	}
}

// startPgBouncer wipes the session after each transaction, so that relying on it fails every time.
func startPgBouncer(t *testing.T, settings string) (url string) {
	server := must(pgx.ParseConfig(testharness.PostgresURL(t)))(t)
	group := must(tether.NewGroup("pgbouncer", tether.Quit))(t)
	t.Cleanup(func() { check(t, group.Close()) })
	port, file := must(group.Port())(t), filepath.Join(group.Dir, "pgbouncer.ini")
	check(t, os.WriteFile(file, fmt.Appendf(nil, `[databases]
shop = host=%s port=%d dbname=%s user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_reset_query_always = 1
%s
`, server.Host, server.Port, server.Database, server.User, server.Password, port, settings), 0o600))

	command := tether.Command{Path: program(t, "pgbouncer"), Args: []string{file}, Dir: group.Dir}
	if os.Geteuid() == 0 {
		nobody := must(user.Lookup("nobody"))(t)
		command.User = new(tether.User)
		must(fmt.Sscan(nobody.Uid+" "+nobody.Gid, &command.User.UID, &command.User.GID))(t)
		for _, path := range []string{group.Dir, file} {
			check(t, os.Chown(path, int(command.User.UID), int(command.User.GID)))
		}
	}
	process := must(group.Start(command))(t)
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	check(t, process.Await(ctx, func() bool { return strings.Contains(process.Output(), "process up") }))
	return fmt.Sprintf("postgres://anyone@127.0.0.1:%d/shop?sslmode=disable", port)
}

func TestTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testharness.Postgres(t, localpg.Options{}).URL() // Roles belong to a whole server.
	superuser, password := connect(t, url, nil), rand.Text()
	must(superuser.Exec(ctx, documented(t, "", "CREATE ROLE")))(t)
	must(superuser.Exec(ctx, `CREATE ROLE inorder_owner; GRANT CREATE ON DATABASE postgres TO inorder_owner`))(t)
	pools := map[string]*pgxpool.Pool{}
	for _, role := range []string{"owner", "writer", "relay", "consumer", "saga_client", "saga_engine", "participant", "operator"} {
		must(superuser.Exec(ctx, fmt.Sprintf(`ALTER ROLE inorder_%s LOGIN PASSWORD '%s'`, role, password)))(t)
		pools[role] = connect(t, url, func(c *pgxpool.Config) { c.ConnConfig.User, c.ConnConfig.Password = "inorder_"+role, password })
	}
	check(t, migrations.Up(ctx, pools["owner"], ""))
	must(pools["owner"].Exec(ctx, documented(t, "", "GRANT USAGE")))(t)

	s := scenario{pool: func(role string) *pgxpool.Pool { return pools[role] }}
	s.run(t)

	app := must(inorder.New(pools["consumer"], inorder.Config{
		Name: "reader", NoRelay: true, Subscriber: func(string) (message.Subscriber, error) { return inordertest.NewBroker(), nil },
	}))(t)
	app.Consumer("reader").Handle("order", "", func(context.Context, pgx.Tx, outbox.Event) error { return nil })
	stop := background(t, app.Run)
	testharness.Eventually(t, "a Service that only consumes to start", func() bool { return app.Ready() == nil })
	stop()

	for role, statement := range map[string]string{
		"writer":      `DELETE FROM inorder.events`,
		"relay":       `SELECT inorder.append('order', '1', 'Forged', '')`,
		"consumer":    `SELECT payload FROM inorder.events`,
		"saga_client": `DELETE FROM inorder.sagas`,
		"saga_engine": `UPDATE inorder.cursors SET next_version = 1`,
		"participant": `SELECT state FROM inorder.sagas`,
		"operator":    `DELETE FROM inorder.events`,
	} {
		if _, err := pools[role].Exec(ctx, statement); pg.Code(err) != "42501" {
			t.Errorf("%s ran %s: got %v, want a denial", role, statement, err)
		}
	}
}
