package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// repair fetches events from the outbox into one consumer's parked events. A nil one does nothing.
type repair struct {
	*verifier
	outbox *store.Store
	// runs are to be fetched, and firsts are the cursors to be made for them.
	runs   []store.Run
	firsts []pg.Statement
	// onlyForID has the versions that are read so that the next has its previous id.
	onlyForID map[store.Versioned]bool
	// auditID is 0 until something has been fetched.
	auditID int64
}

// openRepair comes before the consumer's epoch is read, since it may begin one in a schema that both share.
func (v *verifier) openRepair(ctx context.Context) error {
	if !v.Repair {
		return nil
	}
	db, err := store.Open(ctx, v.Producer.db.Pool, v.Producer.db.Schema)
	if err != nil {
		return fmt.Errorf("the producer: %w", err)
	}
	v.repair = &repair{verifier: v, outbox: db, onlyForID: map[store.Versioned]bool{}}
	return nil
}

// refuseStranger keeps a repair from fetching another environment's events, which would all be missing.
func (v *verifier) refuseStranger(ctx context.Context) error {
	if !v.Repair && v.Accept <= 0 {
		return nil
	}
	var stranger bool
	err := store.InUnpinnedTx(ctx, v.consumer.db, func(tx store.Tx) error {
		return tx.Run(ctx, store.KnowsOnlyOthers(v.Consumer, v.result.Types, v.policy.Outbox, &stranger))
	})
	if err != nil {
		return err
	}
	if stranger {
		return fmt.Errorf("consumer %s has had these types only from other outboxes, so nothing was fetched; "+
			"if this is the right producer, send its events with `inorder republish`", v.Consumer)
	}
	return nil
}

// add plans to fetch whichever of the versions are retained.
func (r *repair) add(c store.Consumed, h store.History, versions store.Versions) {
	if c.Next == 0 && !h.Start.IsZero() {
		r.firsts = append(r.firsts, store.BeginAt(r.Consumer, store.Versioned{Aggregate: c.Aggregate, Version: versions[0].From}))
	}
	for _, in := range versions.Take(h.Retained) {
		run := store.Run{Aggregate: c.Aggregate, From: in.From, Through: in.Through, PreviousID: h.ProbeID}
		if in.From != h.Probe+1 { // What is parked before it may be of another history.
			run.From, run.PreviousID = in.From-1, ""
			r.onlyForID[store.Versioned{Aggregate: c.Aggregate, Version: run.From}] = true
		}
		r.runs = append(r.runs, run)
	}
}

// flush fetches what is planned, a page to a transaction.
func (r *repair) flush(ctx context.Context) error {
	if r == nil {
		return nil
	}
	err := r.outbox.ReadRuns(ctx, r.runs, func(rows []*store.Row) error {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row *store.Row) bool {
			return r.onlyForID[store.Versioned{Aggregate: row.Aggregate, Version: row.Version}]
		})
		if err := r.markErased(ctx, rows); err != nil {
			return err
		}
		statements := r.firsts
		if r.auditID == 0 {
			statements = append(statements, store.AuditAhead(r.consumer.entry("repair consumer", r.Consumer, "from outbox "+r.policy.Outbox, ""), &r.auditID))
		}
		for _, row := range rows {
			event := row.Outgoing()
			event.Outbox = r.policy.Outbox
			statements = append(statements, store.HandOver(r.Consumer, event))
		}
		r.firsts = nil
		return r.change(ctx, func(tx store.Tx) error { return tx.Run(ctx, statements...) })
	})
	r.runs = r.runs[:0]
	clear(r.onlyForID)
	return err
}

// markErased makes markers of the events that the consumer would pass over if their topic brought them.
// Once they are parked, they name no topic to judge by.
func (r *repair) markErased(ctx context.Context, rows []*store.Row) error {
	if r.epoch.NewestErased.IsZero() {
		return nil
	}
	erased := map[*outbox.Event]bool{}
	events := column(rows, func(row *store.Row) *store.Parkable {
		return &store.Parkable{Event: row.Event, Topic: r.policy.Topics.Topic(row.Aggregate.Type)}
	})
	err := r.consumer.db.Run(ctx, store.FindErased(r.Consumer, events, erased))
	for i, row := range rows {
		row.Skipped = row.Skipped || erased[&events[i].Event]
	}
	return err
}

func (r *repair) finish() []pg.Statement {
	if r == nil || r.auditID == 0 {
		return nil
	}
	return []pg.Statement{store.AuditDone(r.auditID)}
}
