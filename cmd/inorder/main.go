// Command inorder migrates the schema, runs a relay, and inspects and repairs
// the outbox, its consumers and its sagas. It only presents package admin.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
	kongcompletion "github.com/jotaen/kong-completion"
)

type cli struct {
	globals

	Migrate    migrateCmd                `cmd:"" help:"Create or upgrade the schema."`
	Relay      relayCmd                  `cmd:"" help:"Publish events to Kafka, until SIGINT or SIGTERM. Run as many as you like."`
	Status     statusCmd                 `cmd:"" help:"Show what is waiting, what is stuck, and what to run next."`
	UI         uiCmd                     `cmd:"" name:"ui" help:"Serve a read-only page of the same, with plots and saga diagrams."`
	Inspect    inspectCmd                `cmd:"" help:"Find an aggregate or a saga: what happened to it, why it is waiting, and what to run."`
	Holds      holdsCmd                  `cmd:"" help:"List, retry or skip what relays cannot publish: dead letters, gaps, outages."`
	Consumers  consumersCmd              `cmd:"" help:"List, show, reset or delete consumers, and give up types that they do not handle."`
	Parked     parkedCmd                 `cmd:"" help:"List, retry or skip what consumers cannot apply, and resolve forks."`
	SetAside   setAsideCmd               `cmd:"" help:"List or discard records that consumers could not read as events."`
	Sagas      sagasCmd                  `cmd:"" help:"List, show, signal, cancel or resume sagas."`
	Verify     verifyCmd                 `cmd:"" help:"Check that a consumer has all that a producer published, and fetch what it lacks."`
	Republish  republishCmd              `cmd:"" help:"Send published events again: an aggregate, a type or a time range."`
	Erase      eraseCmd                  `cmd:"" help:"Remove an aggregate's payloads, headers and errors from this database, for good."`
	Policy     policyCmd                 `cmd:"" help:"Show or change what all replicas follow: retention, archiving, topics, the cluster."`
	Seed       seedCmd                   `cmd:"" help:"Move cursors up, for aggregates whose numbering is already past 1."`
	Doctor     doctorCmd                 `cmd:"" help:"Check the schema, relays, old transactions and topics."`
	Audit      auditCmd                  `cmd:"" help:"List what operators have changed."`
	Completion kongcompletion.Completion `cmd:"" help:"Set up tab completion for bash, zsh or fish."`
	Reconcile  reconcileCmd              `cmd:"" help:"Compare events with cursors. The difference must be 0."`
	Version    versionCmd                `cmd:"" help:"Print the version."`
}

// The exit codes, besides 0.
const (
	exitFailed = 1
	exitUsage  = 2
	exitAmiss  = 3
)

// errAmiss ends a command that did its job, and has shown what it found amiss.
var errAmiss = errors.New("something is amiss")

func main() {
	tidyEnvironment()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var c cli
	parser := kong.Must(&c, kong.Name("inorder"), kong.Writers(stdout, stderr),
		kong.Description("Publishes events from PostgreSQL to Kafka, in order per aggregate."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.KindMapper(reflect.Bool, switches{}), kong.KindMapper(reflect.Int, counts), kong.KindMapper(reflect.Int64, counts),
		kong.BindTo(ctx, (*context.Context)(nil)))
	kongcompletion.Register(parser)
	command, err := parser.Parse(args)
	if err == nil {
		err = errors.Join(refuseEmptySelectors(command), refuseMisspelledVariables(parser.Model, os.Environ()))
	}
	if err != nil {
		fmt.Fprintf(stderr, "inorder: %s\nSee `inorder --help`.\n", printable(withoutPasswords(hideStrayArgument(err, args).Error())))
		return exitUsage
	}

	c.Schema = tidy(c.Schema)
	s := &session{globals: c.globals, stdin: stdin, stdout: stdout, stderr: stderr}
	defer s.close()
	if err := command.BindToProvider(s.admin); err != nil {
		panic(err) // Only a provider of the wrong shape fails.
	}
	switch err := command.Run(s); {
	case err == nil:
		return 0
	case errors.Is(err, errAmiss):
		return exitAmiss
	default:
		fmt.Fprintln(stderr, "inorder:", printable(withoutPasswords(err.Error())))
		return exitFailed
	}
}

// refuseEmptySelectors keeps a script's unset variable from widening a repair to everything.
func refuseEmptySelectors(command *kong.Context) error {
	for _, given := range command.Path {
		if v := given.Positional; v != nil && v.Target.IsZero() {
			return fmt.Errorf("<%s> is empty; leave it out, or give it a value", v.Name)
		}
		if f := given.Flag; f != nil && f.Tag.Has("selects") && f.Target.IsZero() {
			return fmt.Errorf("--%s is empty; leave it out, or give it a value", f.Name)
		}
	}
	return nil
}

type versionCmd struct{}

func (versionCmd) Run(s *session) error {
	version := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return s.show(map[string]string{"version": version}, func(p *page) { p.line("inorder %s", version) })
}
