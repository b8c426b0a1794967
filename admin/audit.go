package admin

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// AuditEntry records that an operator changed something.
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
	return list[AuditEntry](ctx, a, store.AuditLog(most))
}

func (a *Admin) entry(action, subject, detail, note string) store.AuditEntry {
	return store.AuditEntry{Actor: a.actor, Action: action, Subject: subject, Detail: detail, Note: note}
}

// audited does an action that takes several transactions. The entry is written
// first, so that no failure leaves an action without one.
func (a *Admin) audited(ctx context.Context, entry store.AuditEntry, action func() error) error {
	var id int64
	if err := a.db.Run(ctx, store.AuditAhead(entry, &id)); err != nil {
		return err
	}
	if err := action(); err != nil {
		return err
	}
	return a.db.Run(ctx, store.AuditDone(id))
}
