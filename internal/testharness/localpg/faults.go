package localpg

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// Kill shuts the server down at once, without a checkpoint. The next Start runs crash recovery.
func (s *Server) Kill(ctx context.Context) error {
	_, err := s.postmaster.Stop(ctx, tether.Quit)
	return err
}

// Crash is Kill and then Start: unflushed WAL is lost, unlogged tables are emptied, and the start time changes.
func (s *Server) Crash(ctx context.Context) error {
	if err := s.Kill(ctx); err != nil {
		return err
	}
	return s.Start(ctx)
}

// CrashBackend kills one backend, as the OOM killer would. The postmaster ends every session and runs crash recovery,
// but keeps its start time. CrashBackend returns once the server accepts connections again.
func (s *Server) CrashBackend(ctx context.Context) error {
	const recovered = "database system is ready to accept"
	before := strings.Count(s.Log(), recovered)
	err := s.withConn(ctx, func(conn *pgx.Conn) error {
		backend, err := os.FindProcess(int(conn.PgConn().PID()))
		if err != nil {
			return err
		}
		return errors.Join(backend.Kill(), backend.Release())
	})
	if err != nil {
		return fmt.Errorf("kill a backend: %w", err)
	}
	return s.postmaster.Await(ctx, func() bool { return strings.Count(s.Log(), recovered) > before && s.ready() })
}

// DumpToNew loads a pg_dump of the database into a new cluster, where the old transaction ids mean nothing.
// It needs an installed PostgreSQL: the downloaded one has no client programs.
func (s *Server) DumpToNew(ctx context.Context) (*Server, error) {
	target, err := create(ctx, s.opts, (*Server).fromScratch)
	if err != nil {
		return nil, err
	}
	dump := filepath.Join(target.group.Dir, "dump")
	client := func(program string, server *Server, args ...string) error {
		// The password stays off the command line, which other users can read.
		cmd := target.command(program, append(args, "--dbname=postgres://postgres@"+server.Addr()+"/postgres")...)
		cmd.Env = append(cmd.Env, "PGPASSWORD="+server.password, "PGSSLMODE=disable")
		return target.group.Run(ctx, cmd)
	}
	if err = client("pg_dump", s, "--format=custom", "--file", dump); err == nil {
		err = client("pg_restore", target, "--exit-on-error", "--no-owner", "--no-privileges", dump)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("dump and restore: %w", err), target.Close())
	}
	return target, nil
}

func (s *Server) withConn(ctx context.Context, use func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, s.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(conn)
}

// await polls a query that returns one boolean until that is true.
func (s *Server) await(ctx context.Context, query string, args ...any) error {
	return s.withConn(ctx, func(conn *pgx.Conn) error {
		return tether.Poll(ctx, func() (ok bool, err error) {
			err = conn.QueryRow(ctx, query, args...).Scan(&ok)
			return ok, err
		})
	})
}
