package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Notify sends a payload on the notify function's channel.
func Notify(ctx context.Context, pool *pgxpool.Pool, payload string) error {
	_, err := pool.Exec(ctx, `SELECT pg_notify('inorder', $1::text)`, payload)
	return err
}

// ErrPooler means that a connection does not lead to one server process for good.
var ErrPooler = errors.New("the connection is a pooler's")

// Listen subscribes a connection to that channel. Through a pooler, the notifications
// would go to whoever had the server's connection next. A pooler gives itself away by
// announcing a process id of its own making.
func Listen(ctx context.Context, conn *pgx.Conn) error {
	var pid int64
	if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&pid); err != nil {
		return err
	}
	if pid != int64(conn.PgConn().PID()) {
		return ErrPooler
	}
	_, err := conn.Exec(ctx, `LISTEN inorder`)
	return err
}
