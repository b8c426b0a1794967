// Command saga-travel books trips through three services while it kills their processes, and audits the result. It
// needs nothing running. The code to copy is in package travel; this package is the stage around it.
//
// See docs/demo.md, or run it with -help.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/inorder/inorder/examples/internal/stage"
)

type options struct {
	servers stage.Servers
	ui      bool
	trips   int
	seed    uint64
}

func main() {
	stage.PlayRoleIfChild(role.play)
	stage.Main("saga-travel", func(ctx context.Context) error {
		opts, err := parseOptions(os.Args[1:])
		if err != nil {
			return err
		}
		return stage.Run(ctx, os.Stdout, opts.servers, func(s *stage.Stage) error { return runDemo(ctx, s, opts) })
	})
}

func parseOptions(args []string) (options, error) {
	opts := options{servers: stage.ServersFromEnv()}
	flags := flag.NewFlagSet("saga-travel", flag.ExitOnError)
	flags.BoolVar(&opts.ui, "ui", false, "serve the agency's page for operators, until interrupted")
	flags.BoolVar(&opts.servers.RealKafka, "real-kafka", false, "start Apache Kafka, even if KAFKA_BROKERS is set (needs Java and Maven)")
	flags.IntVar(&opts.trips, "trips", 4*len(stories), "how many trips to book")
	flags.Uint64Var(&opts.seed, "seed", 1, "chooses the kills")
	_ = flags.Parse(args) // It exits on an error.
	switch {
	case flags.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q; try -help", flags.Arg(0))
	case opts.trips < 1 || opts.trips > 5000:
		return opts, errors.New("-trips must be from 1 to 5000")
	}
	return opts, nil
}
