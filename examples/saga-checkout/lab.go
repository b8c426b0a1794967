package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/kafka"
)

const (
	writerCrashRate = 0.15
	relayCrashRate  = 0.05
	// maxBenches is how many runs go on at once.
	maxBenches = 5
)

// A trial is the measurements of one run of one design.
type trial struct {
	inordertest.Report
	writerCrashes, relayCrashes int
}

// runLab returns an error if inorder loses, reorders or invents an event in any run.
func runLab(ctx context.Context, s *stage.Stage, opts options) error {
	s.Printf(`
Each run commits %d orders, one event each, for %d customers whose events must stay in order.
Each design runs %d times, with the same orders and the same crashes (seed %d):

  after commit (%.0f%% of orders)  the writer stops dead, and does nothing more for that order
  after publish (%.0f%% of events)  Kafka has the event, and the relay that sent it loses its memory and has every
                                socket cut before it can record that. A new relay replaces it at once.

Writers and relays are goroutines here, %d relays to an outbox. A crashed relay's lease is ended early, to save
waiting. For SIGKILL of real processes, run -chaos.

`, opts.orders, customers, opts.runs, opts.seed, 100*writerCrashRate, 100*relayCrashRate, relays)

	benches, err := setUpBenches(ctx, s, min(opts.runs, maxBenches))
	if err != nil {
		return err
	}
	const row = "%-20s %14s %14s %14s %16s %15s\n"
	s.Printf(row, "median (worst run)", "lost", "duplicated", "reordered", "writer crashes", "relay crashes")
	for _, design := range designs {
		trials, err := measure(ctx, s, benches, design, opts)
		if err != nil {
			return fmt.Errorf("%s: %w", design.name, err)
		}
		cell := func(count func(trial) int) string {
			median, worst := summarize(trials, count)
			return fmt.Sprintf("%g (%d)", median, worst)
		}
		s.Printf(row, design.name,
			cell(func(t trial) int { return t.Lost }), cell(func(t trial) int { return t.Duplicated }),
			cell(func(t trial) int { return t.Reordered }),
			cell(func(t trial) int { return t.writerCrashes }), cell(func(t trial) int { return t.relayCrashes }))
		if design.ordered && slices.ContainsFunc(trials, func(t trial) bool { return t.Lost+t.Reordered+t.Phantom > 0 }) {
			return errors.New(design.name + " broke its promises")
		}
	}
	s.Printf(`
Counts are of events, read back from Kafka. A reordered one first appears after a later one of its customer.
A crashed relay's successor repeats all that was not yet recorded. inorder records in bulk, so it repeats more;
its consumer absorbs the repeats.
`)
	return nil
}

func setUpBenches(ctx context.Context, s *stage.Stage, count int) (benches []*bench, err error) {
	config := kafka.Config{Brokers: s.Kafka.Brokers()}
	publisher, err := kafka.NewPublisher(config)
	if err != nil {
		return nil, err
	}
	s.CloseLater(publisher)
	for i := range count {
		b := &bench{databaseURL: s.DatabaseURL, schema: fmt.Sprint(s.Name, "_", i), kafka: config, publisher: publisher}
		if b.pool, err = s.CreateSchema(ctx, b.schema, benchTables); err != nil {
			return nil, err
		}
		benches = append(benches, b)
	}
	return benches, nil
}

// measure runs a design so many times, and compares what each run committed with what is in the topic.
func measure(ctx context.Context, s *stage.Stage, benches []*bench, design design, opts options) ([]trial, error) {
	topic := s.Name + "." + strings.ReplaceAll(design.name, " ", "-")
	if err := s.CreateTopic(ctx, topic); err != nil {
		return nil, err
	}
	trials, histories := make([]trial, opts.runs), make([]inordertest.History, opts.runs)
	group, running := errgroup.WithContext(ctx)
	for i, b := range benches {
		b.design, b.topic = design, topic
		group.Go(func() error {
			return b.withRelays(running, func(ctx context.Context) (err error) {
				for run := i; run < opts.runs && err == nil; run += len(benches) {
					trials[run], err = b.run(ctx, inventPurchases(opts, run), &histories[run])
				}
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	published, err := s.ReadTopic(ctx, topic)
	for _, event := range published {
		var run int
		_, malformed := fmt.Sscanf(event.Aggregate.ID, "run-%d", &run)
		histories[run].Published(event)
		err = cmp.Or(err, malformed)
	}
	for run := range trials {
		trials[run].Report, _ = histories[run].Check() // The counts say it all.
	}
	return trials, err
}

func summarize(trials []trial, count func(trial) int) (median float64, worst int) {
	var counts []int
	for _, t := range trials {
		counts = append(counts, count(t))
	}
	slices.Sort(counts)
	n := len(counts)
	return float64(counts[(n-1)/2]+counts[n/2]) / 2, counts[n-1]
}
