// Bench measures inorder beside its peers, and checks that no run lost or
// reordered anything. The README gives the commands and the peers' settings.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/inorder/inorder/bench/ours"
	"github.com/inorder/inorder/bench/rig"
)

type commands struct {
	Measure measureCommand `cmd:"" default:"withargs" help:"Run rows, and merge their figures into the results."`
	List    listCommand    `cmd:""                    help:"List the rows and their sides."`
	Render  renderCommand  `cmd:""                    help:"Write the table and the chart again from the results."`

	Kfake rig.FakeCommand   `cmd:"" hidden:""`
	Relay ours.RelayCommand `cmd:"" hidden:""`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cli := kong.Parse(new(commands), kong.Name("bench"), kong.BindTo(ctx, (*context.Context)(nil)))
	cli.FatalIfErrorf(cli.Run())
}
