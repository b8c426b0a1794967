package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
)

type globals struct {
	DatabaseURL string `env:"DATABASE_URL" placeholder:"URL" help:"PostgreSQL to connect to."`
	Schema      string `env:"INORDER_SCHEMA" default:"inorder" help:"Schema that holds inorder's tables."`
	JSON        bool   `help:"Print JSON, for scripts."`
}

// tidyEnvironment takes our variables as deployment files leave them: an empty
// one is unset, and only a password has spaces at its ends.
func tidyEnvironment() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, "INORDER_") && !strings.HasPrefix(name, "KAFKA_") {
			continue
		}
		if name != "KAFKA_PASSWORD" {
			value = strings.TrimSpace(value)
		}
		// Neither call fails for a name that is already there.
		if value = strings.TrimRight(value, "\r\n"); value == "" {
			_ = os.Unsetenv(name)
		} else {
			_ = os.Setenv(name, value)
		}
	}
}

// session is what every command works with.
type session struct {
	globals
	stdin          io.Reader
	stdout, stderr io.Writer

	pool         *pgxpool.Pool
	progressedAt time.Time
}

const connectTimeout = 10 * time.Second

// connect returns the pool, which connects when it is first used.
func (s *session) connect(ctx context.Context) (*pgxpool.Pool, error) {
	if s.pool != nil {
		return s.pool, nil
	}
	url := strings.TrimSpace(s.DatabaseURL)
	if url == "" {
		return nil, errors.New("set DATABASE_URL or --database-url")
	}
	config, err := pgxpool.ParseConfig(url)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("DATABASE_URL: %w", file)
	} else if err != nil { // Its text quotes the URL, and cannot tell which part of a malformed one is the password.
		return nil, errors.New("DATABASE_URL is malformed: write postgres://user:password@host:port/database?option=value, with special characters percent-encoded")
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "inorder")
	s.pool, err = pgxpool.NewWithConfig(ctx, config)
	return s.pool, err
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
	return admin.New(pool, admin.Config{Schema: s.Schema, Actor: actor})
}

// close does not wait long for connections that have gone silent: the process is about to end.
func (s *session) close() {
	if s.pool == nil {
		return
	}
	closed := make(chan struct{})
	go func() {
		s.pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}
