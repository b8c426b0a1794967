package pg

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrPoolExhausted means that the wait was for the pool, not for the database.
var ErrPoolExhausted = errors.New("the connection pool is exhausted")

// Exhausted reports whether every connection of the pool is in use.
func Exhausted(pool *pgxpool.Pool) bool {
	stat := pool.Stat()
	return stat.AcquiredConns() >= stat.MaxConns()
}

// Acquire is pool.Acquire, with an error that tells a full pool from a silent database.
func Acquire(ctx context.Context, pool *pgxpool.Pool) (*pgxpool.Conn, error) {
	conn, err := pool.Acquire(ctx)
	if errors.Is(err, context.DeadlineExceeded) && Exhausted(pool) {
		err = fmt.Errorf("%w: all %d connections are in use: %w", ErrPoolExhausted, pool.Stat().MaxConns(), err)
	}
	return conn, HidePassword(err)
}

// OwnPool returns a pool with the settings and hooks of the user's, which nobody
// else can use up and which its owner may reset. It connects only when used.
func OwnPool(users *pgxpool.Pool, size int32) (pool *pgxpool.Pool, closePool func(), err error) {
	config := users.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, 0, 0
	config.MaxConnIdleTime = min(config.MaxConnIdleTime, time.Minute)
	pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return pool, func() { Close(pool) }, err
}

// Close closes a pool, without waiting long for connections that have gone silent.
func Close(pool *pgxpool.Pool) { CloseWithin(pool, time.Second) }

// CloseWithin closes a pool, and reports whether all its connections came back in time.
func CloseWithin(pool *pgxpool.Pool, wait time.Duration) bool {
	closed := make(chan struct{})
	go func() {
		pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
		return true
	case <-time.After(wait):
		return false
	}
}
