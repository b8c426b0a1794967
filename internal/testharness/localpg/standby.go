package localpg

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A Standby is a read-only server that streams from a primary, asynchronously.
type Standby struct {
	*Server
	primary *Server
}

// StartStandby copies the running server and starts a standby that follows it, with the same password.
func (s *Server) StartStandby(ctx context.Context) (*Standby, error) {
	server, err := create(ctx, s.opts, func(standby *Server, ctx context.Context) error {
		standby.password = s.password
		return s.withConn(ctx, func(conn *pgx.Conn) error { return standby.copyFrom(ctx, s, conn) })
	})
	if err != nil {
		return nil, err
	}
	return &Standby{Server: server, primary: s}, nil
}

// copyFrom takes a base backup by hand, because the downloaded PostgreSQL has no pg_basebackup.
func (s *Server) copyFrom(ctx context.Context, primary *Server, conn *pgx.Conn) error {
	start, stop := `SELECT pg_backup_start('standby', true)`, `SELECT labelfile FROM pg_backup_stop(false)`
	if strings.HasPrefix(conn.PgConn().ParameterStatus("server_version"), "14") {
		start, stop = `SELECT pg_start_backup('standby', true, false)`, `SELECT labelfile FROM pg_stop_backup(false, false)`
	}
	// The slot keeps the WAL that the standby has yet to fetch, however long it lags.
	slot := fmt.Sprint("standby_", s.port)
	if _, err := conn.Exec(ctx, `SELECT pg_create_physical_replication_slot($1, true)`, slot); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, start); err != nil {
		return err
	}
	err := s.copyTree(primary.data(), s.data(), func(path string) bool {
		return strings.HasPrefix(path, "pg_wal/") || strings.HasPrefix(path, "postmaster.")
	})
	if err != nil {
		return err
	}
	var label string
	if err := conn.QueryRow(ctx, stop).Scan(&label); err != nil {
		return err
	}
	return errors.Join(
		s.emptyDir(s.data("pg_replslot")),
		s.writeFile(s.data("backup_label"), label),
		s.writeFile(s.data("standby.signal"), ""),
		s.writeFile(s.data("postgresql.auto.conf"), fmt.Sprintf(
			"primary_conninfo = '%s'\nprimary_slot_name = '%s'\nwal_retrieve_retry_interval = '100ms'\n",
			primary.URL(), slot)),
	)
}

// Lag stops the stream. What the primary commits from now on is lost if the standby is promoted before CatchUp.
func (s *Standby) Lag(ctx context.Context) error {
	if err := s.follow(ctx, ""); err != nil {
		return err
	}
	return s.await(ctx, `SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'walreceiver')`)
}

// CatchUp resumes the stream, and waits until the standby shows all that the primary has committed.
func (s *Standby) CatchUp(ctx context.Context) error {
	if err := s.follow(ctx, s.primary.URL()); err != nil {
		return err
	}
	var flushed string
	err := s.primary.withConn(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text`).Scan(&flushed)
	})
	if err != nil {
		return err
	}
	return s.await(ctx, `SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn`, flushed)
}

// Promote makes the standby a primary, with what it has received. The old primary is left as it is.
func (s *Standby) Promote(ctx context.Context) error {
	return s.await(ctx, `SELECT pg_promote()`)
}

func (s *Standby) follow(ctx context.Context, url string) error {
	return s.withConn(ctx, func(conn *pgx.Conn) error {
		// ALTER SYSTEM takes no parameters. The URL is this package's own and holds no quote.
		if _, err := conn.Exec(ctx, `ALTER SYSTEM SET primary_conninfo = '`+url+`'`); err != nil {
			return err
		}
		_, err := conn.Exec(ctx, `SELECT pg_reload_conf()`)
		return err
	})
}
