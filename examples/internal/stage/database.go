package stage

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/migrations"
)

// CreateDatabase makes a database with inorder's schema and the given tables, until the stage is closed.
func (s *Stage) CreateDatabase(ctx context.Context, name, tables string) (*pgxpool.Pool, error) {
	server, err := Connect(context.WithoutCancel(ctx), s.DatabaseURL, "")
	if err != nil {
		return nil, err
	}
	s.Later(func(context.Context) error { server.Close(); return nil })
	// Once begun, this must end before the clean-up does, or the database could appear after it.
	if _, err := server.Exec(context.WithoutCancel(ctx), `CREATE DATABASE `+name); err != nil {
		return nil, fmt.Errorf("create database %s: %w", name, err)
	}
	s.Later(func(ctx context.Context) error {
		if _, err := server.Exec(ctx, `DROP DATABASE `+name+` WITH (FORCE)`); err != nil {
			return fmt.Errorf("drop database %s: %w", name, err)
		}
		return nil
	})
	pool, err := Connect(context.WithoutCancel(ctx), s.DatabaseURL, name)
	if err != nil {
		return nil, err
	}
	s.Later(func(context.Context) error { pool.Close(); return nil })
	if err := migrations.Up(ctx, pool, ""); err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, tables)
	return pool, err
}

// Connect returns a pool for a database on the server that url leads to, or for url's own if the name is empty.
func Connect(ctx context.Context, url, database string) (*pgxpool.Pool, error) {
	config, err := PoolConfig(url, "public", 4)
	if err != nil {
		return nil, err
	}
	if database != "" {
		config.ConnConfig.Database = database
	}
	return pgxpool.NewWithConfig(ctx, config)
}
