package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/outbox"
)

var errRollBack = errors.New("rolled back on purpose")

// write runs a writer's lanes to their ends.
func write(ctx context.Context, pool *pgxpool.Pool, lanes []lane) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, l := range lanes {
		running.Go(func() error { return (&writer{lane: l, pool: pool}).run(ctx) })
	}
	return running.Wait()
}

type writer struct {
	lane
	pool    *pgxpool.Pool
	allowed float64
}

func (w *writer) run(ctx context.Context) error {
	var done int
	err := persist(ctx, func(ctx context.Context) error {
		return w.pool.QueryRow(ctx, `
			INSERT INTO progress VALUES ($1, 0) ON CONFLICT (lane) DO UPDATE SET lane = excluded.lane RETURNING events`,
			w.name).Scan(&done)
	})
	if err != nil {
		return err
	}
	for j := range w.jobs() {
		if j.through <= done {
			continue
		}
		if err := w.awaitTurn(ctx, j); err != nil {
			return err
		}
		if j.abort {
			w.rollBack(ctx, j)
		}
		commit := func(ctx context.Context) error { return w.commit(ctx, j) }
		if err = persist(ctx, commit); err == nil && j.repeat {
			err = persist(ctx, commit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) awaitTurn(ctx context.Context, j job) error {
	for float64(j.through-len(j.entries)) >= w.allowed*float64(w.events) {
		retry.Sleep(ctx, tick)
		err := persist(ctx, func(ctx context.Context) error {
			return w.pool.QueryRow(ctx, `SELECT allowed FROM pace`).Scan(&w.allowed)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// rollBack ignores errors, since a transaction that fails has rolled back too.
func (w *writer) rollBack(ctx context.Context, j job) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	_ = appendDecoys(ctx, w.pool, j.entries)
}

// commit may be repeated, whatever became of earlier calls.
func (w *writer) commit(ctx context.Context, j job) error {
	return pgx.BeginFunc(ctx, w.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, `UPDATE progress SET events = $2 WHERE lane = $1 AND events < $2`, w.name, j.through)
		if err != nil || w.style == plain && tag.RowsAffected() == 0 {
			return err // Other styles leave it to their event ids to make a repeat harmless.
		}
		if j.retract && w.style != given { // On a repeat, given versions would be taken.
			if err := appendDecoys(ctx, tx, j.entries); !errors.Is(err, errRollBack) {
				return err
			}
		}
		early, late := j.entries, []entry(nil)
		if w.style == given {
			early, late = early[:(len(early)+1)/2], early[(len(early)+1)/2:]
		}
		if err := record(ctx, tx, early); err != nil {
			return err
		}
		if len(late) > 0 {
			if err := pgx.BeginFunc(ctx, w.pool, func(tx pgx.Tx) error { return record(ctx, tx, late) }); err != nil {
				return err
			}
		}
		retry.Sleep(ctx, j.linger)
		return nil
	})
}

// appendDecoys returns errRollBack if all went well. In a transaction it uses a savepoint.
func appendDecoys(ctx context.Context, db interface {
	Begin(context.Context) (pgx.Tx, error)
}, entries []entry) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if err := record(ctx, tx, decoys(entries)); err != nil {
			return err
		}
		return errRollBack
	})
}

// record appends events and writes their business rows.
func record(ctx context.Context, tx pgx.Tx, entries []entry) error {
	events, tokens := make([]outbox.Event, len(entries)), make([]string, len(entries))
	for i, e := range entries {
		events[i], tokens[i] = e.Event, e.token
	}
	versions, err := outbox.Outbox{}.AppendAll(ctx, tx, events...)
	if err != nil {
		return err
	}
	for i := range events {
		if events[i].Version == 0 {
			events[i].Version = versions[i]
		}
	}
	_, err = tx.Exec(ctx, `INSERT INTO ledger (`+eventColumns+`, token) SELECT * FROM unnest(`+eventArrays+`, $7::text[])
		ON CONFLICT DO NOTHING`, append(arraysOf(events), tokens)...)
	return err
}

const attemptTimeout = 20 * time.Second

// persist repeats attempt until it succeeds, or the outbox refuses an event, which no fault can excuse.
func persist(ctx context.Context, attempt func(context.Context) error) error {
	return persistFor(ctx, attemptTimeout, attempt)
}

// persistFor is persist with another limit on each attempt.
func persistFor(ctx context.Context, timeout time.Duration, attempt func(context.Context) error) error {
	for failures := 1; ; failures++ {
		bounded, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(bounded)
		cancel()
		if err == nil || errors.Is(err, outbox.ErrVersionConflict) || errors.Is(err, outbox.ErrIDConflict) ||
			errors.Is(err, outbox.ErrInvalid) {
			return err
		}
		if !retry.Sleep(ctx, retry.Delay(failures, 50*time.Millisecond, time.Second)) {
			return errors.Join(ctx.Err(), err)
		}
		slog.Warn("trying again", "error", err)
	}
}
