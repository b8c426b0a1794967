package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
)

// A database is the producer's or the consumers'. Only a fault on it may use Server, which a restore replaces.
type database struct {
	name string
	*localpg.Server
	// proxy keeps pool and admin on the current server. No fault harms it.
	proxy *testharness.Proxy
	pool  *pgxpool.Pool
	admin *admin.Admin
}

func (db *database) start(ctx context.Context) (err error) {
	// Slots and senders outlive their relays while a connection is silent.
	settings := map[string]string{"wal_level": "logical", "max_replication_slots": "30", "max_wal_senders": "30"}
	if db.Server, err = localpg.Start(ctx, localpg.Options{Durable: true, Settings: settings}); err != nil {
		return err
	}
	if db.proxy, err = testharness.StartProxy(db.Addr()); err != nil {
		return err
	}
	if db.pool, err = pgxpool.New(ctx, db.URLVia(db.proxy.Addr())); err != nil {
		return err
	}
	if db.admin, err = admin.New(db.pool, admin.Config{Actor: "chaos"}); err != nil {
		return err
	}
	return createTables(ctx, db.pool)
}

func (db *database) close(logs logs) (err error) {
	if db.pool != nil {
		db.pool.Close()
	}
	if db.proxy != nil {
		err = db.proxy.Close()
	}
	if db.Server != nil {
		err = errors.Join(err, logs.keep(db.name, db.Log()), db.Close())
	}
	return err
}
