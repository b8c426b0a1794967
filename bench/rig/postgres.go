package rig

import (
	"context"
	"net/url"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/testharness/localpg"
)

// Clients is how many writers, handlers or sagas each side runs at once.
const Clients = 16

// ServicePool is the pool that writers and handlers share. It leaves a consumer room for [Clients] transactions.
const ServicePool = 24

// DB is a database that belongs to one run.
type DB struct {
	Name, URL string
	Pool      *pgxpool.Pool
	run       *Run
}

// Fixture is the state of a database before a run.
type Fixture struct {
	// Name tells fixtures apart. Each is built once, and copied for each run.
	Name  string
	Build func(*DB)
	// Logical asks for a server with wal_level=logical. That makes every update
	// write more WAL, so other sides do not share it. A copy would leave the
	// replication slot behind, so these fixtures are built for each run.
	Logical bool
	// Reset, if set, is for a fixture too large to copy. All runs then share one
	// database, from which this removes what would disturb the next.
	Reset func(*DB)
}

// Database returns a new database that holds the fixture, vacuumed and analysed.
func (r *Run) Database(f Fixture) *DB {
	server, name := r.postgres(f.Logical), r.Name("run")
	r.Cleanup(func() { r.administer(server, `DROP DATABASE IF EXISTS `+name+` WITH (FORCE)`) })
	if f.Logical {
		return r.build(server, name, f)
	}
	template := Shared(r, f.Name, func() string {
		db := r.build(server, r.Name("template"), f)
		db.Pool.Close()
		return db.Name
	})
	if f.Reset != nil {
		db := r.connect(server, template)
		f.Reset(db)
		return db
	}
	r.administer(server, `CREATE DATABASE `+name+` TEMPLATE `+template+` STRATEGY file_copy`)
	return r.connect(server, name)
}

func (r *Run) build(server *localpg.Server, name string, f Fixture) *DB {
	r.administer(server, `CREATE DATABASE `+name)
	db := r.connect(server, name)
	f.Build(db)
	db.Exec(`VACUUM ANALYZE`)
	return db
}

func (r *Run) postgres(logical bool) *localpg.Server {
	level := "replica"
	if logical {
		level = "logical"
	}
	return Shared(r, "PostgreSQL with wal_level="+level, func() *localpg.Server {
		server := Must(localpg.Start(r.Ctx, localpg.Options{Durable: true, Settings: map[string]string{
			"wal_level": level, "shared_buffers": "2GB", "maintenance_work_mem": "512MB", "random_page_cost": "1.1",
			// No checkpoint falls into one side's run by chance.
			"max_wal_size": "16GB", "checkpoint_timeout": "1h",
			// Segments are reused, so that no side pays for creating them.
			"min_wal_size": "4GB",
		}}))
		r.closers = append(r.closers, server.Close)
		return server
	})
}

// administer also serves cleanups, so it outlasts a run that has failed.
func (r *Run) administer(server *localpg.Server, sql string) {
	ctx := context.WithoutCancel(r.Ctx)
	conn := Must(pgx.Connect(ctx, server.URL()))
	defer conn.Close(ctx)
	Must(conn.Exec(ctx, sql))
}

func (r *Run) connect(server *localpg.Server, name string) *DB {
	address := Must(url.Parse(server.URL()))
	address.Path = name
	config := Must(pgxpool.ParseConfig(address.String()))
	config.MaxConns = 4 * Clients // No side waits for a connection, even though a service leaves a quarter of them alone.
	return r.open(name, config)
}

func (r *Run) open(name string, config *pgxpool.Config) *DB {
	db := &DB{Name: name, URL: config.ConnString(), Pool: Must(pgxpool.NewWithConfig(r.Ctx, config)), run: r}
	r.Cleanup(db.Pool.Close)
	return db
}

// Without returns another pool on the database, whose planner avoids some kinds
// of scan. A plan cached while a table was empty would read it whole for the
// rest of a run, which is an accident of the benchmark and no fault of a peer.
func (db *DB) Without(scans ...string) *DB {
	config := db.Pool.Config()
	for _, scan := range scans {
		config.ConnConfig.RuntimeParams["enable_"+scan] = "off"
	}
	config.ConnConfig.RuntimeParams["jit"] = "off" // A scan that cannot be avoided would look worth compiling.
	return db.run.open(db.Name, config)
}

// Limited returns another pool on the database, of at most n connections.
func (db *DB) Limited(n int32) *DB {
	config := db.Pool.Config()
	config.MaxConns = n
	return db.run.open(db.Name, config)
}

// Run returns the run that the database belongs to.
func (db *DB) Run() *Run { return db.run }

// Exec runs sql, which may be several statements if there are no arguments.
func (db *DB) Exec(sql string, args ...any) { Must(db.Pool.Exec(db.run.Ctx, sql, args...)) }

// Value returns the one value that sql selects.
func Value[T any](db *DB, sql string, args ...any) (value T) {
	Check(db.Pool.QueryRow(db.run.Ctx, sql, args...).Scan(&value))
	return value
}

// Await waits until sql selects true.
func (db *DB) Await(what, sql string, args ...any) {
	db.run.Await(what, func() bool { return Value[bool](db, sql, args...) })
}
