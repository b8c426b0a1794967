package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/outbox"
)

// verify does what `inorder verify` does, and lists every difference.
func (s *system) verify(ctx context.Context, g group, repair bool) (verified admin.Verified, err error) {
	err = persistFor(ctx, patience, func(ctx context.Context) error {
		verified, err = s.consumerDB.admin.Verify(ctx, admin.Verification{
			Producer: s.producerDB.admin, Consumer: g.name, Repair: repair, Patience: 15 * time.Second, Limit: math.MaxInt,
		})
		return err
	})
	return verified, err
}

// repair checks that the operator is told of exactly the events that have not
// taken effect, and then does what is offered. All else must have come to rest.
func (s *system) repair(ctx context.Context) (untrue error) {
	status, err := s.consumerDB.admin.Status(ctx)
	if err != nil {
		return err
	}
	for _, g := range groups {
		missing, err := s.missingAt(ctx, g)
		if err != nil {
			return err
		}
		verified, err := s.verify(ctx, g, false)
		if err != nil {
			return err
		}
		log.Printf("%s lacks %d effects; verify finds %v", g.name, len(missing), verified.Versions)
		s.lacked += len(missing)
		untrue = errors.Join(untrue, auditNaming(g.name, missing, verified.Differences, status.Healthy, s.deleted.Load()))
		if _, err := s.verify(ctx, g, true); err != nil {
			return errors.Join(untrue, err)
		}
	}
	if err := awaitZero(ctx, "repaired events to apply", s.unapplied); err != nil {
		return errors.Join(untrue, err)
	}
	for _, g := range groups {
		if verified, err := s.verify(ctx, g, false); err != nil || !verified.Whole {
			untrue = errors.Join(untrue, err, fmt.Errorf("after the repair, verify finds %v at %s", verified.Versions, g.name))
		}
	}
	if untrue != nil {
		return untrue
	}
	return awaitZero(ctx, "problems in the consumers' status", func(ctx context.Context) (int64, error) {
		status, err := s.consumerDB.admin.Status(ctx)
		for _, problem := range status.Problems {
			err = errors.Join(err, errors.New(problem.What))
		}
		return int64(len(status.Problems)), err
	})
}

type version struct {
	outbox.Aggregate
	number int64
}

// missingAt returns the committed events that have had no effect at a group.
func (s *system) missingAt(ctx context.Context, g group) (map[version]bool, error) {
	missing := map[version]bool{}
	var v version
	fields := []any{&v.Type, &v.ID, &v.number}
	const columns = `SELECT aggregate_type, aggregate_id, version FROM `
	err := each(ctx, s.producerDB.pool, columns+`ledger`, fields, func() {
		if slices.Contains(g.topics, v.Type) {
			missing[v] = true
		}
	})
	return missing, errors.Join(err,
		each(ctx, s.consumerDB.pool, columns+`effects WHERE consumer = '`+g.name+`'`, fields, func() { delete(missing, v) }))
}

// auditNaming compares the effects that are missing with what the operator is told. It empties missing.
func auditNaming(consumer string, missing map[version]bool, differences []admin.Difference, healthy, recordsDeleted bool) (err error) {
	if len(missing) > 0 && healthy {
		err = fmt.Errorf("the status is healthy, though %s lacks %d effects", consumer, len(missing))
	}
	if len(missing) > 0 && !recordsDeleted {
		err = errors.Join(err, fmt.Errorf("%s lacks %d effects, though Kafka has every record", consumer, len(missing)))
	}
	for _, d := range differences {
		if d.Verdict != admin.Missing && d.Verdict != admin.Waiting {
			continue // Nothing else leads to a repair.
		}
		for v := (version{outbox.Aggregate{Type: d.AggregateType, ID: d.AggregateID}, d.From}); v.number <= d.Through; v.number++ {
			if !missing[v] {
				return errors.Join(err, fmt.Errorf("verify calls version %d of %s %s at %s, where it took effect", v.number, v.Aggregate, d.Verdict, consumer))
			}
			delete(missing, v)
		}
	}
	for v := range missing {
		return errors.Join(err, fmt.Errorf("nothing names %d events that %s lacks, such as version %d of %s", len(missing), consumer, v.number, v.Aggregate))
	}
	return err
}
