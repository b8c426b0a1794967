package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// These, and [ErrUnpublished], are why an erasure is refused. It has then changed nothing.
var (
	// ErrNothingToErase means that the database has never had anything of that name, or has swept it all.
	ErrNothingToErase = errors.New("nothing in this database has that name")
	// ErrSagaRunning means that a saga would be left without its state, or without an answer.
	ErrSagaRunning = errors.New("the saga may still be running")
	// ErrUnread means that a consumer of this database has yet to read what is to be erased.
	ErrUnread = errors.New("a consumer has yet to catch up")
	// ErrInUse means that the erasure gave up waiting for another transaction. Try again.
	ErrInUse = errors.New("another transaction is using what is to be erased")
)

// UnreadPrice says what [Erasure.Unread] gives up. An erased event is never stored again, so it cannot wait in any way.
const UnreadPrice = "an unread event is lost if it comes out of turn, the replica lacks its handler, or the handler fails; " +
	"another database's events that have yet to arrive are not erased"

// Erasure says how to erase. The zero value is ready to use.
type Erasure struct {
	// Note goes into the audit log, where it stays. Keep the data itself out of it.
	Note string
	// DryRun counts and refuses as the erasure would, and changes nothing.
	DryRun bool
	// SagaEnded says that another database's saga has ended, though a command of it is unanswered here.
	SagaEnded bool
	// Unread erases though a consumer of this database has yet to catch up. See [UnreadPrice].
	Unread bool
	// Progress, if set, is told from time to time how far long work has got, as in "searched 500 blocks".
	Progress func(string)
}

// Erased counts what an erasure removed. All are 0 if an earlier one had left nothing.
type Erased struct {
	// Events are those in the outbox, which are now markers.
	Events int64 `json:"events"`
	// Parked events are now markers too, so they will never be applied.
	Parked   int64 `json:"parked"`
	SetAside int64 `json:"set_aside"`
	// Sagas have lost their state, history, signals and labels.
	Sagas int64 `json:"sagas"`
	// Replies are those that participants had kept.
	Replies int64 `json:"replies"`
	// Errors are those of holds and of commands, and Notes those in the audit log.
	Errors int64 `json:"errors"`
	Notes  int64 `json:"notes"`
	// ParkedKinds says what the parked events were. One may be the event that tells a consumer to delete its rows.
	ParkedKinds []ParkedKind `json:"parked_kinds,omitempty"`
}

// ParkedKind counts a consumer's parked events of one type and cause.
type ParkedKind struct {
	Consumer  string       `json:"consumer"`
	EventType string       `json:"event_type"`
	Cause     cursor.Cause `json:"cause"`
	Events    int64        `json:"events"`
}

func erasedOf(n store.Erased) Erased {
	e := Erased{Events: n.Events, Parked: n.Parked, SetAside: n.SetAside, Sagas: n.Sagas, Replies: n.Replies, Errors: n.Errors, Notes: n.Notes}
	for _, kind := range n.ParkedKinds {
		e.ParkedKinds = append(e.ParkedKinds, ParkedKind(kind))
	}
	return e
}

// String lists the counts that are not 0.
func (e Erased) String() string {
	var parts []string
	for _, kind := range []struct {
		n    int64
		noun string
	}{
		{e.Sagas, "saga"}, {e.Events, "event"}, {e.Parked, "parked event"}, {e.SetAside, "set-aside record"},
		{e.Replies, "kept answer"}, {e.Errors, "error text"}, {e.Notes, "audit note"},
	} {
		if kind.n > 0 {
			parts = append(parts, count(kind.n, kind.noun))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no stored data")
}

// Erase removes an aggregate's payloads, headers and error texts from all of inorder's tables in
// this database, in one transaction. Each event leaves a marker with its id, version and time, so no gap
// opens. Events that are appended later are new, and flow as usual. For another database's aggregate,
// it first waits for this one's consumers to read what the topic has, which usually takes a second or two.
// So do not call it from a handler, which it would wait for.
//
// Kafka keeps its copy. If that is delivered here again it is never stored, and a
// consumer passes over it if it was added, reset, or given the handler or the topic afterwards.
func (a *Admin) Erase(ctx context.Context, aggregate outbox.Aggregate, e Erasure) (Erased, error) {
	erased, err := a.eraseAggregate(ctx, aggregate, e)
	if err != nil {
		return Erased{}, fmt.Errorf("erase %.200q: %w", aggregate, err)
	}
	return erased, nil
}

func (a *Admin) eraseAggregate(ctx context.Context, aggregate outbox.Aggregate, e Erasure) (Erased, error) {
	if err := a.checkErasable(ctx, aggregate.Type, aggregate.ID); err != nil {
		return Erased{}, err
	}
	sagas, err := a.SagasOf(ctx, aggregate)
	if err != nil {
		return Erased{}, err
	}
	if id, ok := sagas[aggregate]; ok {
		return Erased{}, fmt.Errorf("these are commands or replies of %q, which may need them; erase that saga", id)
	}
	if err := a.awaitReadersOf(ctx, aggregate, e); err != nil {
		return Erased{}, err
	}
	return a.erase(ctx, "erase aggregate", aggregate.String(), e, func(tx store.Tx, n *store.Erased) (bool, error) {
		return a.eraseEvents(ctx, tx, e, []outbox.Aggregate{aggregate}, n)
	})
}

// EraseSaga is [Admin.Erase] for a saga that has ended, with its children: their state, history,
// signals, labels, commands and replies. Call it in the saga's database, and then in each participant's.
// The events that its steps emitted belong to their own aggregates. It reads every retained event.
func (a *Admin) EraseSaga(ctx context.Context, id string, e Erasure) (Erased, error) {
	erased, err := a.eraseSaga(ctx, id, e)
	if err != nil {
		return Erased{}, fmt.Errorf("erase saga %.200q: %w", id, err)
	}
	return erased, nil
}

func (a *Admin) eraseSaga(ctx context.Context, id string, e Erasure) (Erased, error) {
	if err := a.checkErasable(ctx, id); err != nil {
		return Erased{}, err
	}
	db, err := store.Open(ctx, a.db.Pool, a.db.Schema)
	if err != nil {
		return Erased{}, err
	}
	traces := &store.SagaTraces{ID: id}
	if err := a.db.Run(ctx, store.SagaFamily(id, &traces.Family)); err != nil {
		return Erased{}, err
	}
	if err := checkEnded(id, traces.Family); err != nil {
		return Erased{}, err
	}
	if err := a.awaitSagaReaders(ctx, len(traces.Family) > 0, e); err != nil {
		return Erased{}, err
	}
	if err := db.TraceSaga(ctx, traces, func(blocks int) { e.report("searched " + count(int64(blocks), "block")) }); err != nil {
		return Erased{}, err
	}
	if traces.Unanswered != "" && !e.SagaEnded {
		return Erased{}, fmt.Errorf("%w: %s; if it has ended in its own database, say so with --ended", ErrSagaRunning, traces.Unanswered)
	}
	return a.erase(ctx, "erase saga", id, e, func(tx store.Tx, n *store.Erased) (bool, error) {
		var family []store.Relative
		if err := tx.Run(ctx, traces.LockFamily(&family)); err != nil {
			return false, err
		}
		if err := checkEnded(id, family); err != nil { // A call's late result wakes a saga that had ended.
			return false, err
		}
		found, err := a.eraseEvents(ctx, tx, e, traces.Streams(), n)
		if err != nil {
			return false, err
		}
		err = tx.Run(ctx, traces.Erase(n)...)
		return found || n.SetAside+n.Sagas+n.Replies+n.Errors+n.Notes > 0, err
	})
}

func (a *Admin) checkErasable(ctx context.Context, names ...string) error {
	if slices.ContainsFunc(names, func(name string) bool { return name == "" || !pg.IsText(name) }) {
		return ErrNothingToErase
	}
	return a.checkSchema(ctx)
}

func checkEnded(id string, family []store.Relative) error {
	for _, relative := range family {
		switch {
		case relative.ID == id && relative.Root != "":
			return fmt.Errorf("it is a child, whose parent has its data too; erase %q", relative.Root)
		case !relative.Finished:
			return fmt.Errorf("%w: %q is %s; let it end, or cancel or terminate it", ErrSagaRunning, relative.ID, relative.Status)
		}
	}
	return nil
}

// errDryRun rolls a transaction back.
var errDryRun = errors.New("dry run")

// erase runs work, which reports whether it found anything, and audits it.
func (a *Admin) erase(ctx context.Context, action, subject string, e Erasure, work func(store.Tx, *store.Erased) (bool, error)) (Erased, error) {
	var n store.Erased
	err := store.InTx(ctx, a.db, func(tx store.Tx) error {
		if err := tx.Run(ctx, store.BeginErasure, store.WaitForLocks(producerPatience)); err != nil {
			return err
		}
		found, err := work(tx, &n)
		if err == nil && !found { // A repeated erasure is no mistake.
			err = tx.Run(ctx, store.WasAudited(action, subject, &found))
		}
		switch {
		case err != nil:
			return err
		case !found:
			return fmt.Errorf("%w; letter case, spaces and quotes count", ErrNothingToErase)
		case e.DryRun:
			return errDryRun
		}
		detail := erasedOf(n).String()
		if e.Unread {
			detail += "; consumers were not waited for"
		}
		return tx.Run(ctx, store.Audit(a.entry(action, subject, detail, e.Note)))
	})
	switch code := pg.Code(err); {
	case code == pgerrcode.LockNotAvailable, code == pgerrcode.DeadlockDetected:
		err = fmt.Errorf("%w, such as a handler's, or a republish or reconcile of many aggregates; try again", ErrInUse)
	case errors.Is(err, errDryRun):
		err = nil
	}
	return erasedOf(n), err
}

func (a *Admin) eraseEvents(ctx context.Context, tx store.Tx, e Erasure, aggregates []outbox.Aggregate, n *store.Erased) (found bool, err error) {
	extents, err := tx.Extents(ctx, aggregates)
	if err != nil || len(extents) == 0 {
		return false, err
	}
	for _, extent := range extents {
		if extent.Unpublished > 0 {
			return true, fmt.Errorf("%w: version %d of %q; let a relay publish it, or see `inorder inspect` for what holds it",
				ErrUnpublished, extent.Unpublished, extent.Aggregate)
		}
	}
	if !e.Unread {
		var unread []store.Unread
		if err := tx.Run(ctx, store.FirstUnread(extents, &unread)); err != nil {
			return true, err
		}
		if len(unread) > 0 {
			return true, a.refuseUnread(unread[0])
		}
	}
	return true, tx.EraseAggregates(ctx, extents, n, func() { e.report("gone through " + count(n.Events, "event")) })
}

func (e Erasure) report(text string) {
	if e.Progress != nil {
		e.Progress(text)
	}
}
