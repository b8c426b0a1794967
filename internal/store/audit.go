package store

import "github.com/inorder/inorder/internal/pg"

// AuditEntry says who changed what. It must hold no payload.
type AuditEntry struct {
	// Actor names who is at work, beside the database role. Note is their reason.
	Actor, Note string
	// Action is a verb and its object, such as "skip gap". Subject is what it was done to.
	Action, Subject, Detail string
}

// Audit records an action. Run it in the action's own transaction, so that
// neither commits without the other.
func Audit(e AuditEntry) pg.Statement { return e.insert(true, "") }

// AuditAhead records an action that takes several transactions, before the
// first of them. Pass id to [AuditDone] after the last.
func AuditAhead(e AuditEntry, id *int64) pg.Statement {
	return e.insert(false, ` RETURNING id`).Into(id)
}

func (e AuditEntry) insert(done bool, returning string) pg.Statement {
	return pg.Exec(`INSERT INTO inorder.audit (actor, note, action, subject, detail, done)
		VALUES ($1::text, $2::text, $3::text, $4::text, $5::text, $6::boolean)`+returning,
		e.Actor, e.Note, e.Action, e.Subject, e.Detail, done)
}

// AuditDone marks an entry of [AuditAhead] as having succeeded.
func AuditDone(id int64) pg.Statement {
	return pg.Exec(`UPDATE inorder.audit SET done = true WHERE id = $1::bigint`, id)
}

// AuditLog selects the newest entries, or all if most is not positive.
func AuditLog(most int) pg.Statement {
	return limited(pg.Exec(`SELECT at, role, actor, action, subject, detail, note, done FROM inorder.audit`), "id DESC", most)
}
