package admin

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/pg"
)

// AuditEntry records that an operator discarded or overrode something.
type AuditEntry struct {
	At time.Time `json:"at"`
	// Role is the database's word on who it was, and Actor is [Config.Actor].
	Role    string `json:"role"`
	Actor   string `json:"actor"`
	Action  string `json:"action"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Note    string `json:"note"`
	// Done is false for an action that was begun and not seen to succeed.
	Done bool `json:"done"`
}

// Audit returns the audit log, newest first. If most is positive, it returns no more than that.
func (a *Admin) Audit(ctx context.Context, most int) ([]AuditEntry, error) {
	s := pg.Exec(`SELECT at, role, actor, action, subject, detail, note, done FROM inorder.audit`)
	limit(&s, "id DESC", most)
	var entries []AuditEntry
	err := a.db.Run(ctx, collect(&entries, s))
	return entries, err
}

// audited does an action that has transactions of its own. The entry is written
// first, so that no failure leaves an action without one.
func (a *Admin) audited(ctx context.Context, entry AuditEntry, action func() error) error {
	var id int64
	err := a.db.Run(ctx, pg.Exec(`
		INSERT INTO inorder.audit (actor, action, subject, detail, note, done)
		VALUES ($1::text, $2::text, $3::text, $4::text, $5::text, false) RETURNING id`,
		a.actor, entry.Action, entry.Subject, entry.Detail, entry.Note).Into(&id))
	if err != nil {
		return err
	}
	if err := action(); err != nil {
		return err
	}
	return a.db.Run(ctx, pg.Exec(`UPDATE inorder.audit SET done = true WHERE id = $1::bigint`, id))
}
