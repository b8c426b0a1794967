package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/retry"
)

// drain lets the writers finish, waits until the rest has caught up, repairs, and stops everything cleanly. It restarts
// nothing: processes must recover from the faults by themselves.
func (s *system) drain(ctx context.Context) error {
	err := persist(ctx, func(ctx context.Context) error {
		_, err := s.producerDB.pool.Exec(ctx, `UPDATE pace SET allowed = 1`)
		return err
	})
	if err != nil {
		return err
	}
	if err := awaitZero(ctx, "events to write, publish or release from holds", s.unpublished); err != nil {
		return err
	}
	if err := s.dismiss(ctx, writerTrade, relayTrade); err != nil {
		return err
	}
	if err := awaitZero(ctx, "records to consume or unpark", s.unconsumed); err != nil {
		return err
	}
	return errors.Join(s.repair(ctx), s.dismiss(ctx, consumerTrade))
}

func (s *system) unpublished(ctx context.Context) (n int64, err error) {
	err = s.producerDB.pool.QueryRow(ctx, `
		SELECT greatest(0, $1::bigint - (SELECT coalesce(sum(events), 0) FROM progress))
		     + greatest(0, $1::bigint - (SELECT coalesce(sum(next_version - 1), 0) FROM inorder.cursors))
		     + (SELECT count(*) FROM inorder.holds)`, s.opts.Events).Scan(&n)
	return n, err
}

// unconsumed goes by offsets, since only they show whether consumers have met the last duplicates.
func (s *system) unconsumed(ctx context.Context) (n int64, err error) {
	for _, g := range groups {
		ends, endsErr := s.brokers.ListEndOffsets(ctx, g.topics...)
		offsets, offsetsErr := s.offsetsOf(ctx, g)
		if err := errors.Join(endsErr, ends.Error(), offsetsErr); err != nil {
			return 0, err
		}
		ends.Each(func(end kadm.ListedOffset) {
			offset, _ := offsets.Lookup(end.Topic, end.Partition)
			n += max(0, end.Offset-max(0, offset.At))
		})
	}
	parked, err := s.unapplied(ctx)
	return n + parked, err
}

func (s *system) offsetsOf(ctx context.Context, g group) (offsets kadm.Offsets, err error) {
	if s.opts.Without == "positions" {
		committed, err := s.brokers.FetchOffsets(ctx, g.name)
		return committed.Offsets(), errors.Join(err, committed.Error())
	}
	positions, err := s.consumerDB.admin.Positions(ctx, g.name)
	for _, p := range positions {
		offsets.AddOffset(p.Topic, p.Partition, p.Offset, -1)
	}
	return offsets, err
}

// unapplied counts the parked events of aggregates that do not wait for a repair.
func (s *system) unapplied(ctx context.Context) (n int64, err error) {
	err = s.consumerDB.pool.QueryRow(ctx, `
		WITH moving AS (
			SELECT DISTINCT consumer, aggregate_type, aggregate_id FROM inorder.parked p JOIN inorder.consumer_cursors c USING (consumer, aggregate_type, aggregate_id)
			WHERE p.next_try IS NOT NULL OR p.version <= c.next_version
			UNION SELECT consumer, aggregate_type, aggregate_id FROM inorder.parked WHERE shelved)
		SELECT count(*) FROM inorder.parked JOIN moving USING (consumer, aggregate_type, aggregate_id)`).Scan(&n)
	return n, err
}

func (s *system) dismiss(ctx context.Context, trades ...trade) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stopping errgroup.Group
	for _, t := range targetsOf(false, trades...) {
		stopping.Go(func() error { return s.processes[t.name].dismiss(ctx) })
	}
	return stopping.Wait()
}

// awaitZero waits for as long as a count keeps reaching new lows.
func awaitZero(ctx context.Context, what string, count func(context.Context) (int64, error)) error {
	lowest, loweredAt := int64(-1), time.Now()
	for looks := 0; ; looks++ {
		bounded, cancel := context.WithTimeout(ctx, attemptTimeout)
		n, err := count(bounded)
		cancel()
		switch {
		case err == nil && n == 0:
			return nil
		case err == nil && (lowest < 0 || n < lowest):
			lowest, loweredAt = n, time.Now()
		case time.Since(loweredAt) > patience:
			return errors.Join(fmt.Errorf("stuck for %s with %d %s", patience, n, what), err)
		}
		if err == nil && looks%10 == 0 {
			log.Printf("%d %s", n, what)
		}
		if !retry.Sleep(ctx, 5*tick) {
			return ctx.Err()
		}
	}
}
