package inorder

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/eventtx"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/wake"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Tx is a pgx transaction that also takes a service's events, and starts and
// signals its sagas. Its savepoints take events too. Like any pgx transaction,
// it is not safe for concurrent use.
type Tx struct {
	pgx.Tx
	events *eventtx.Tx
	sagas  *saga.Client
}

// Tx calls do in a transaction. It commits if do returns nil, and rolls back on
// an error or a panic; calling the transaction's Commit or Rollback is an error.
// It needs no [Service.Run], here or elsewhere.
//
// BEGIN travels with the first statement, and events with the next one or with COMMIT.
func (s *Service) Tx(ctx context.Context, do func(tx *Tx) error) error {
	return s.TxWith(ctx, pgx.TxOptions{}, do)
}

// TxWith is [Service.Tx] with options, such as an isolation level.
func (s *Service) TxWith(ctx context.Context, options pgx.TxOptions, do func(tx *Tx) error) error {
	conn, err := pg.Acquire(ctx, s.pool)
	if err != nil {
		return err
	}
	defer conn.Release()
	engines := wake.Of(s.sagas)
	woken := engines.Made()
	err = eventtx.Run(ctx, conn.Conn(), options, s.config.outbox(), func(tx *eventtx.Tx) error {
		return do(&Tx{Tx: tx, events: tx, sagas: s.sagas})
	})
	if err == nil {
		s.wakeRelays() // Even with nothing emitted, since a trigger may have appended.
		engines.Repeat(woken)
	}
	return err
}

// In joins a transaction that you began and will end, such as a *sql.Tx in
// sqltx.Wrap. There each event is appended at once, under ctx.
func (s *Service) In(ctx context.Context, tx pgx.Tx) *Tx {
	events := eventtx.Over(ctx, tx, s.config.outbox())
	return &Tx{Tx: events, events: events, sagas: s.sagas}
}

// Emit adds an event to the transaction; see [outbox.Kind.Emit]. Of one aggregate's
// events it comes after all that were emitted or appended before, and ahead of all later ones.
func (tx *Tx) Emit(event outbox.Event) error { return tx.events.Emit(event) }

// Outbox returns the service's outbox. An append that names no schema goes there.
func (tx *Tx) Outbox() outbox.Outbox { return tx.events.Outbox() }

// Sagas returns a client whose starts, signals and cancellations commit with the transaction.
func (tx *Tx) Sagas() *saga.Client { return tx.sagas.In(tx) }
