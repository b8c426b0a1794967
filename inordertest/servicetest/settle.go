package servicetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/misspelling"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga"
)

// Settle is [Service.Drain] for at most a minute, and fails the test on an error.
func (s *Service) Settle() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	if err := s.Drain(ctx); err != nil {
		s.t.Fatal(err)
	}
}

// Drain runs the service, unless it is running, and waits until all is quiet: every
// event is published and applied, and each saga has ended or waits for a signal, a
// reply or a time. If ctx ends first, or a saga is stuck, the error says what is in the way.
// It also fails for a handler whose type is nearly, but not quite, one that was published.
func (s *Service) Drain(ctx context.Context) error {
	if err := s.run(ctx); err != nil {
		return err
	}
	var busy []string
	err := s.poll(ctx, func() (quiet bool, err error) {
		// The parts are looked at in turn, so one could hand work to another unseen.
		before, err := s.changes(ctx)
		if err != nil {
			return false, err
		}
		unacked := s.Broker.Unacked()
		var sagas []string
		for _, one := range *s.all {
			if err := one.DB.Drain(ctx); err != nil {
				return false, err
			}
			own, err := one.busySagas(ctx)
			if err != nil {
				return false, err
			}
			sagas = append(sagas, own...)
		}
		busy = slices.Concat(unacked, sagas)
		after, err := s.changes(ctx)
		return len(busy) == 0 && after == before, err
	})
	if err != nil {
		return fmt.Errorf("the service is not quiet: %w\n%s", err, strings.Join(busy[:min(len(busy), 10)], "\n"))
	}
	for _, one := range *s.all {
		err = errors.Join(err, one.checkSpelling(ctx))
	}
	return err
}

// checkSpelling keeps a handler that nothing reaches from passing for a quiet one.
func (s *Service) checkSpelling(ctx context.Context) error {
	published := map[store.EventType]bool{}
	for _, event := range s.Broker.Events() {
		published[store.EventType{Aggregate: event.Aggregate.Type, Event: event.Type}] = true
	}
	return errors.Join(misspelling.Find(ctx, pg.DB{Pool: s.DB.Pool, Schema: pg.Schema(s.DB.Schema)}, nil, slices.Collect(maps.Keys(published))))
}

// changes grows with each message, and with each saga and its every turn.
func (s *Service) changes(ctx context.Context) (count int, err error) {
	const sql = `SELECT count(*) + coalesce(sum(revision), 0) FROM inorder.sagas`
	for _, one := range *s.all {
		var own int
		if err := one.DB.Pool.QueryRow(ctx, pg.Schema(one.DB.Schema).SQL(sql)).Scan(&own); err != nil {
			return 0, err
		}
		count += own
	}
	return count + len(s.Broker.Events()), nil
}

const unfinishedSQL = `SELECT coalesce(json_object_agg(id, due_at <= inorder.saga_now() IS TRUE), '{}') FROM inorder.sagas WHERE finished_at IS NULL`

// busySagas describes those that have work in hand, or will retry some.
func (s *Service) busySagas(ctx context.Context) (busy []string, err error) {
	var due map[string]bool
	if err := s.DB.Pool.QueryRow(ctx, pg.Schema(s.DB.Schema).SQL(unfinishedSQL)).Scan(&due); err != nil {
		return nil, err
	}
	for id, isDue := range due {
		found, err := s.Sagas().Get(ctx, id)
		if err != nil {
			return nil, err
		}
		var steps []string
		for _, step := range found.Active {
			if !step.Waiting {
				steps = append(steps, fmt.Sprintf("%s (%d failures, last error %q)", step.Step, step.Failures, step.LastError))
			}
		}
		switch text := fmt.Sprintf("saga %q, a %s, is %s", id, found.Definition, found.Status); {
		case found.Status == saga.Stuck && !isDue:
			return nil, errors.New(text + " at " + strings.Join(steps, ", "))
		case len(steps) > 0:
			busy = append(busy, text+" at "+strings.Join(steps, ", "))
		case isDue:
			busy = append(busy, text+" and due: was its definition given to Sagas?")
		}
	}
	return busy, nil
}
