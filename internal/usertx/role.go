package usertx

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/eventtx"
	"github.com/inorder/inorder/internal/pg"
)

// Send is [Tx.Send] from within a call, after users' code has had tx, for a participant's
// reply. In a transaction of the user's own, it only sends the batch.
func Send(ctx context.Context, tx pgx.Tx, batch *pgx.Batch) error {
	tx, err := eventtx.Unwrap(ctx, tx)
	if err != nil {
		return err
	}
	if g, guarded := tx.(guard); guarded && g.isOpen() {
		g.owner.Appends.Store(true)
		return sendAs(ctx, g.tx.Conn(), g.owner.role, batch, false)
	}
	return tx.SendBatch(ctx, batch).Close()
}

// restoreSQL undoes what users' code may have set that would harm our statements or the commit.
const restoreSQL = `SELECT set_config('role', $1::text, true), ` + pg.Durable

// flushSQL does as well ahead of a bare commit, where there is no standby to tell the durable settings apart.
const flushSQL = `SET LOCAL synchronous_commit = on`

// sendAs runs a batch under the given role. If it is bare, it begins with such a commit.
func sendAs(ctx context.Context, conn *pgx.Conn, role string, batch *pgx.Batch, bare bool) error {
	own := pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, 1+batch.Len())}
	// pgx prepares new statements ahead of the whole batch, so under the role that is to be undone.
	switch {
	case !wasSent(conn, batch):
		if _, err := conn.Exec(ctx, restoreSQL, role); err != nil {
			return err
		}
	case bare:
		own.Queue(flushSQL)
	default:
		own.Queue(restoreSQL, role)
	}
	queueAll(&own, batch)
	err := conn.SendBatch(ctx, &own).Close()
	if err != nil {
		delete(conn.PgConn().CustomData(), sentKey) // pgx forgets them too.
	}
	return err
}

const sentKey = "inorder.sent"

// wasSent reports whether the connection knows all of the batch's statements, and notes that it now will.
func wasSent(conn *pgx.Conn, batch *pgx.Batch) bool {
	data := conn.PgConn().CustomData()
	sent, known := data[sentKey].(map[string]bool)
	if !known {
		if conn.Config().DefaultQueryExecMode != pgx.QueryExecModeDescribeExec { // That mode remembers none.
			sent = map[string]bool{}
		}
		data[sentKey] = sent
	}
	if sent == nil {
		return false
	}
	before := len(sent)
	for _, query := range batch.QueuedQueries {
		sent[query.SQL] = true
	}
	return len(sent) == before
}
