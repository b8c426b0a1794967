package pg

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A commit whose wait for a synchronous standby is cancelled becomes visible all
// the same, and a failover then erases it. So what was read may be acted on only
// after a later commit has waited for the standby to the end.

// HasStandby is an expression: whether commits wait for a synchronous standby.
const HasStandby = `current_setting('synchronous_standby_names') <> ''`

// Durable is an expression that makes the transaction's commit wait for the disk,
// and for any synchronous standby, whatever the session's setting.
const Durable = `CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) END`

// ErrUnconfirmed means that a commit is visible, and a failover could still erase it.
var ErrUnconfirmed = errors.New("the wait for the synchronous standby was cancelled")

// A commit that wrote no WAL waits for nothing. A message is WAL that needs no table.
const awaitStandbySQL = `SELECT ` + Durable + `, set_config('client_min_messages', 'warning', true),
	pg_logical_emit_message(true, 'inorder', '') WHERE ` + HasStandby + `;`

// CommitConfirmed returns nil once any synchronous standby has all that was visible when it
// was called. Without such a standby it writes nothing. It ends an open transaction with commit.
//
// It reads the server's messages itself, because a cancelled wait is only a
// warning, and the hook for those belongs to the pool's owner.
func CommitConfirmed(ctx context.Context, conn *pgconn.PgConn, commit string) (failure error) {
	conn.Frontend().SendQuery(&pgproto3.Query{String: awaitStandbySQL + commit})
	for err := conn.Frontend().Flush(); ; {
		var message pgproto3.BackendMessage
		if err == nil {
			message, err = conn.ReceiveMessage(ctx)
		}
		if err != nil {
			// A server that waits for its standby does not notice that the connection has closed.
			cancelling, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
			_ = conn.CancelRequest(cancelling)
			cancel()
			_ = conn.Close(ctx) // Answers may still come.
			return err
		}
		switch message := message.(type) {
		case *pgproto3.NoticeResponse:
			if message.Routine == "SyncRepWaitForLSN" {
				failure = ErrUnconfirmed
			}
		case *pgproto3.ErrorResponse:
			failure = cmp.Or[error](failure, pgconn.ErrorResponseToPgError(message))
		case *pgproto3.ReadyForQuery:
			return failure
		}
	}
}
