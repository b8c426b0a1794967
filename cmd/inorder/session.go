package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
)

type globals struct {
	DatabaseURL string `env:"DATABASE_URL" placeholder:"URL" help:"PostgreSQL to connect to."`
	Schema      string `env:"INORDER_SCHEMA" default:"inorder" help:"Schema that holds inorder's tables."`
	JSON        bool   `help:"Print JSON, for scripts."`
}

// session is what every command works with.
type session struct {
	globals
	stdin          io.Reader
	stdout, stderr io.Writer

	pool  *pgxpool.Pool
	meter meter
}

const connectTimeout = 10 * time.Second

// connect returns the pool, which connects when it is first used.
func (s *session) connect(ctx context.Context) (*pgxpool.Pool, error) {
	if s.pool != nil {
		return s.pool, nil
	}
	if tidy(s.DatabaseURL) == "" {
		return nil, errors.New("set DATABASE_URL or --database-url")
	}
	var err error
	s.pool, err = newPool(ctx, "DATABASE_URL", s.DatabaseURL)
	return s.pool, err
}

// newPool returns a pool for the URL in the named setting.
func newPool(ctx context.Context, setting, url string) (*pgxpool.Pool, error) {
	config, err := pg.ParseURL(tidy(url))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "inorder")
	return pgxpool.NewWithConfig(ctx, config)
}

// admin gives the commands that ask for one an Admin.
func (s *session) admin(ctx context.Context) (*admin.Admin, error) {
	pool, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	// Either name may be unknown; the audit log has the database role anyway.
	actor, _ := os.Hostname()
	if me, err := user.Current(); err == nil {
		actor = me.Username + "@" + actor
	}
	return admin.New(pool, admin.Config{Schema: s.Schema, Actor: actor, Progress: func(p admin.Progress) { s.progress("%s", p) }})
}

func (s *session) close() {
	s.meter.stop()
	if s.pool != nil {
		pg.Close(s.pool)
	}
}
