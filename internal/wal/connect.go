// Package wal streams new events through logical replication.
//
// The slot is temporary. Relays keep their place in the positions table whatever
// their source, so a slot that outlived its relay would only fill the disk.
package wal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

// Name returns the name of a schema's publication, which also starts the names
// of its slots. Those allow too few characters to hold the schema's own name.
func Name(schema pg.Schema) string {
	if schema.Name() == pg.DefaultSchema {
		return "inorder_events"
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(schema.Name())) // A hash never fails.
	return fmt.Sprintf("inorder_%016x", hash.Sum64())
}

// Prepare checks that events can be streamed, and creates the publication if it is missing.
func Prepare(ctx context.Context, pool *pgxpool.Pool, db *store.Store, schema pg.Schema) error {
	var level string
	if err := db.Run(ctx, pg.Exec(`SELECT current_setting('wal_level')`).Into(&level)); err != nil {
		return err
	}
	if level != "logical" {
		return fmt.Errorf("the WAL source needs wal_level = logical, and the server has %s", level)
	}
	if _, err := publish(ctx, db, schema); err != nil {
		return err
	}
	conn, err := connect(ctx, pool)
	if pg.Code(err) == pgerrcode.TooManyConnections {
		return nil // The relay polls until a WAL sender is free.
	} else if err != nil {
		return fmt.Errorf("the WAL source needs a direct connection, and a role with REPLICATION: %w", err)
	}
	return conn.Close(ctx)
}

// errAnyStandby guards against a deadlock: the commit would wait for our
// confirmation, and we for the commit. Other commits would pass for replicated.
var errAnyStandby = errors.New("synchronous_standby_names has a *, which would take the WAL source for a standby: list the standbys by name")

// The catalog rows' versions change with any ALTER PUBLICATION that matters, even one that is undone.
const publicationSQL = `
	SELECT coalesce((SELECT concat_ws('/', p.oid, p.xmin, r.oid, r.xmin)
	                 FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
	                 WHERE pubname = $1::name AND pubinsert AND prrelid = $2::text::regclass), ''),
	       strpos(current_setting('synchronous_standby_names'), '*') > 0`

// publication identifies the publication as it now is. It is empty if there is none that carries the events.
func publication(ctx context.Context, db *store.Store, schema pg.Schema) (version string, err error) {
	var anyStandby bool
	table := pgx.Identifier{schema.Name(), "events"}.Sanitize()
	if err = db.Run(ctx, pg.Exec(publicationSQL, Name(schema), table).Into(&version, &anyStandby)); err == nil && anyStandby {
		err = errAnyStandby
	}
	return version, err
}

// publish is publication, after creating one if need be.
func publish(ctx context.Context, db *store.Store, schema pg.Schema) (version string, err error) {
	if version, err = publication(ctx, db, schema); version != "" || err != nil {
		return version, err
	}
	name := Name(schema)
	create := fmt.Sprintf(`CREATE PUBLICATION %s FOR TABLE inorder.events WITH (publish = 'insert')`, name)
	// A publication outlives its table. The lock keeps replicas from dropping each other's new one.
	failure := db.Run(ctx, pg.Exec(fmt.Sprintf(`DO $$ BEGIN
		PERFORM pg_advisory_xact_lock(hashtextextended('%[1]s', 0));
		IF NOT EXISTS (SELECT FROM pg_publication_tables WHERE pubname = '%[1]s') THEN
			DROP PUBLICATION IF EXISTS %[1]s;
			%[2]s;
		END IF; END $$`, name, create)))
	if version, err = publication(ctx, db, schema); version != "" || err != nil {
		return version, err
	}
	return "", errors.Join(fmt.Errorf("the WAL source needs the table's owner to run `%s`", schema.SQL(create)), failure)
}

func connect(ctx context.Context, pool *pgxpool.Pool) (*pgconn.PgConn, error) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	config := pool.Config() // a copy
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	config.ConnConfig.RuntimeParams["replication"] = "database"
	config.ConnConfig.RuntimeParams["application_name"] = "inorder WAL source" // No standby's name.
	return pgconn.ConnectConfig(ctx, &config.ConnConfig.Config)
}

// subscribe creates a slot and starts its stream.
func subscribe(ctx context.Context, conn *pgconn.PgConn, db *store.Store, schema pg.Schema) error {
	// With several hosts in the address, this connection may have found another server than the pool.
	if err := conn.Exec(ctx, db.RequireEpoch()).Close(); err != nil {
		return err
	}
	// A new slot waits for every open transaction in the cluster. Unless the server
	// watches the connection meanwhile, a relay that ends leaves its slot and its WAL
	// sender behind. It does that in an SQL function but not in CREATE_REPLICATION_SLOT,
	// and on Windows it refuses the setting.
	_ = conn.Exec(ctx, `SET client_connection_check_interval = '250ms'`).Close()
	slot := Name(schema) + "_" + strings.ToLower(rand.Text())
	if err := conn.Exec(ctx, `SELECT FROM pg_create_logical_replication_slot('`+slot+`', 'pgoutput', temporary => true)`).Close(); err != nil {
		return err
	}
	return pglogrepl.StartReplication(ctx, conn, slot, 0, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "binary 'true'", "publication_names '" + Name(schema) + "'"},
	})
}
