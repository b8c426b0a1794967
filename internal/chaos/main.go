// Command chaos tries to break inorder's promises. It runs writers, relays and consumers as processes, against
// PostgreSQL and three Kafka brokers, injects faults that follow from a seed, and then audits what happened.
//
// See docs/chaos.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	Seed    uint64 `default:"${seed}" help:"Decides the workload and the faults. The default is random."`
	Events  int    `default:"20000" help:"How many events to commit."`
	Faults  int    `default:"24" help:"How many faults to inject."`
	Source  string `default:"mix" enum:"poll,wal,mix" help:"The relays' source: poll, wal, or mix to alternate at each start."`
	Without string `default:"" enum:"positions,types," help:"Take a safeguard away, to see the audit fail: positions, or types for the record of handled types."`
}

func (o options) Validate() error {
	if o.Faults < 0 || o.Events < 100*max(1, o.Faults) {
		return errors.New("--faults must not be negative, and --events must be at least 100 for each fault")
	}
	return nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if encoded := os.Getenv(roleVariable); encoded != "" {
		os.Exit(play(ctx, encoded))
	}
	var opts options
	kong.Parse(&opts, kong.Name("chaos"), kong.Vars{"seed": fmt.Sprint(rand.Uint32())})
	log.SetOutput(os.Stdout)
	log.SetFlags(log.Ltime)
	err := runKeepingLogs(ctx, opts)
	stop()
	if err != nil {
		log.Fatalf("FAIL: %v", err)
	}
}

func runKeepingLogs(ctx context.Context, opts options) error {
	began := time.Now()
	dir, err := os.MkdirTemp("", "inorder-chaos-logs-")
	if err != nil {
		return err
	}
	flags := fmt.Sprintf("--seed %d --events %d --faults %d --source %s", opts.Seed, opts.Events, opts.Faults, opts.Source)
	if opts.Without != "" {
		flags += " --without " + opts.Without
	}
	log.Printf("chaos %s", flags)
	switch err := newSystem(opts, logs(dir)).run(ctx); {
	case ctx.Err() != nil:
		return errors.Join(errors.New("interrupted"), os.RemoveAll(dir))
	case err != nil:
		return fmt.Errorf("%w\nlogs are in %s\nrepeat with %s", err, dir, flags)
	}
	log.Printf("PASS in %s", time.Since(began).Round(time.Second))
	return os.RemoveAll(dir)
}

func (s *system) run(ctx context.Context) (err error) {
	opts := s.opts
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.start(ctx); err != nil {
		return err
	}

	n := newNemesis(s)
	// A run that went wrong is audited all the same, since that often says why.
	trouble := s.supervised(ctx, func(ctx context.Context) error {
		if err := n.run(ctx); err != nil {
			return err
		}
		log.Print("all faults are healed; draining")
		return s.drain(ctx)
	})
	if ctx.Err() != nil {
		return trouble
	}
	log.Print("auditing")
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	if err := s.records.readAll(ctx, s.kafka); err != nil {
		return errors.Join(trouble, err)
	}
	report, verdict := audit(ctx, s.producerDB.pool, s.consumerDB.pool, s.records.arrivals, opts.Events)

	injected := 0
	for _, name := range slices.Sorted(maps.Keys(n.injected)) {
		fmt.Printf("%7d %s\n", n.injected[name], name)
		injected += n.injected[name]
	}
	streams := s.walStreams.Load()
	fmt.Printf("%7d faults; relays took to the WAL %d times\n", injected, streams)
	fmt.Printf("events: %d committed, %d duplicated, %d lost, %d phantom, %d reordered\n",
		report.Committed, report.Duplicated, report.Lost, report.Phantom, report.Reordered)
	fmt.Printf("effects: %d missing before the last repair; after it %d missing, %d double, %d reordered\n",
		s.lacked, report.MissingEffects, report.DoubleEffects, report.ReorderedEffects)
	if injected < opts.Faults {
		verdict = errors.Join(verdict, fmt.Errorf("only %d of %d faults were injected", injected, opts.Faults))
	}
	if opts.Source != "poll" && streams == 0 {
		verdict = errors.Join(verdict, errors.New("no relay ever followed the WAL"))
	}
	return errors.Join(trouble, verdict)
}
