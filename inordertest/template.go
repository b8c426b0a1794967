package inordertest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/migrations"
)

// On the private server, each test gets a copy of a database that was migrated once. That is less work than migrating,
// and spares the other tests: any change to a schema has all sessions of its database plan their queries again.

// templateName names both the database and the schema in it.
const templateName = "inordertest_template"

var template struct {
	sync.Mutex
	// server is the URL of the private server that has it.
	server string
}

func inDatabase(server, name string) string {
	return strings.Replace(server, "/postgres?", "/"+name+"?", 1)
}

// copyTemplate creates a database, and before it the template if this is the server's first.
func copyTemplate(ctx context.Context, server, name string) error {
	if err := ensureTemplate(ctx, server); err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	create := "CREATE DATABASE " + name + " TEMPLATE " + templateName
	if !strings.HasPrefix(conn.PgConn().ParameterStatus("server_version"), "14") {
		create += " STRATEGY FILE_COPY" // Since 15, the default also writes every page to the WAL.
	}
	_, err = conn.Exec(ctx, create)
	return err
}

func ensureTemplate(ctx context.Context, server string) error {
	template.Lock()
	defer template.Unlock()
	if template.server == server {
		return nil
	}
	if err := execAt(ctx, server, "CREATE DATABASE "+templateName); err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, inDatabase(server, templateName))
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := migrations.Up(ctx, pool, templateName); err != nil {
		return err
	}
	template.server = server
	return nil
}

// adoptTemplate makes the copy's schema what migrating one of this name just now would have. Tests name
// consumer groups and roles after their schema, so each needs its own name, and functions hold that as text.
func adoptTemplate(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	_, err := pool.Exec(ctx, fmt.Sprintf(`
		ALTER SCHEMA %[1]s RENAME TO %[2]s;
		UPDATE pg_proc SET prosrc = replace(prosrc, '%[1]s', '%[2]s') WHERE pronamespace = '%[2]s'::regnamespace;
		UPDATE %[2]s.inorder_migrations SET applied_at = DEFAULT;
		UPDATE %[2]s.last_seed SET at = DEFAULT;
		UPDATE %[2]s.shards SET swept_at = DEFAULT, reconciled_at = DEFAULT, moved_at = DEFAULT`, templateName, schema))
	return err
}

func execAt(ctx context.Context, url, sql string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// dropCopy does not wait for the answer. A drop waits for every session of the server, even
// for one of another test that has cut the network in the middle of logging in.
func dropCopy(ctx context.Context, server, name string) error {
	conn, err := pgconn.Connect(ctx, server)
	if err != nil {
		return err
	}
	conn.Frontend().SendQuery(&pgproto3.Query{String: "DROP DATABASE " + name + " WITH (FORCE)"})
	return errors.Join(conn.Frontend().Flush(), conn.Close(ctx))
}
