// Command saga-checkout runs checkouts through a small shop, kills a relay midway, and audits the result. It needs
// nothing running. The code to copy is in package shop; this package is the stage around it.
//
// See docs/demo.md, or run it with -help.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/relay"
)

type options struct {
	servers        stage.Servers
	chaos, lab, ui bool
	orders, runs   int
	seed           uint64
	source         relay.Source
}

func main() {
	stage.PlayRoleIfChild(role.play)
	stage.Main("saga-checkout", func(ctx context.Context) error {
		opts, err := parseOptions(os.Args[1:])
		if err != nil {
			return err
		}
		return stage.Run(ctx, os.Stdout, opts.servers, func(s *stage.Stage) error {
			if opts.lab {
				return runLab(ctx, s, opts)
			}
			return runDemo(ctx, s, opts)
		})
	})
}

func parseOptions(args []string) (options, error) {
	opts := options{servers: stage.ServersFromEnv()}
	flags := flag.NewFlagSet("saga-checkout", flag.ExitOnError)
	flags.BoolVar(&opts.chaos, "chaos", false, "add timeouts, and kill engines, relays and participants at random")
	flags.BoolVar(&opts.lab, "lab", false, "compare a dual write, a SKIP LOCKED outbox and inorder under crashes")
	flags.BoolVar(&opts.ui, "ui", false, "serve the operator's page, and keep checkouts coming after the audit until interrupted")
	flags.BoolVar(&opts.servers.RealKafka, "real-kafka", false, "start Apache Kafka, even if KAFKA_BROKERS is set (needs Java and Maven)")
	flags.IntVar(&opts.orders, "orders", 0, "how many orders to place (default 200, or 2000 with -chaos)")
	flags.IntVar(&opts.runs, "runs", 30, "how many times the lab runs each design")
	flags.Uint64Var(&opts.seed, "seed", 1, "chooses the orders, the kills and the crashes")
	source := flags.String("source", string(relay.Poll), "how relays find events: poll or wal")
	_ = flags.Parse(args) // It exits on an error.
	opts.source = relay.Source(strings.ToLower(strings.TrimSpace(*source)))
	if opts.chaos {
		opts.orders = cmp.Or(opts.orders, 2000)
	}
	opts.orders = cmp.Or(opts.orders, 200)

	switch {
	case flags.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q; try -help", flags.Arg(0))
	case opts.chaos && opts.lab:
		return opts, errors.New("choose one of -chaos and -lab")
	case opts.ui && opts.lab:
		return opts, errors.New("choose one of -ui and -lab")
	case opts.source != relay.Poll && opts.source != relay.WAL:
		return opts, errors.New("-source must be poll or wal")
	case opts.source == relay.WAL && opts.lab:
		return opts, errors.New("choose one of -source wal and -lab")
	case opts.orders < 50 || opts.orders > 50_000:
		return opts, errors.New("-orders must be from 50 to 50000")
	case opts.runs < 1 || opts.runs > 100:
		return opts, errors.New("-runs must be from 1 to 100")
	}
	return opts, nil
}
