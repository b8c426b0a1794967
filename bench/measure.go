package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
)

type measureCommand struct {
	folder
	Rows       []string       `help:"Rows to run, by name. The default is all."`
	Sides      *regexp.Regexp `help:"Run only the sides whose names match. The others keep their stored figures."`
	Broker     []rig.Broker   `enum:"kfake,real" help:"kfake, real or both, in place of each row's own choice."`
	Runs       int            `default:"3"       help:"Runs of each side."`
	Scale      float64        `default:"1"       help:"Factor for every size and duration."`
	CPUProfile string         `name:"cpuprofile" help:"Folder for a CPU profile of this process during each side's last run."`
}

func (c measureCommand) selected() ([]row, error) {
	if c.Runs < 1 || c.Scale < 0.005 {
		return nil, errors.New("--runs must be at least 1, and --scale at least 0.005")
	}
	all := allRows(c.Runs)
	if len(c.Rows) == 0 {
		return all, nil
	}
	var rows []row
	for _, name := range c.Rows {
		i := slices.IndexFunc(all, func(r row) bool { return strings.EqualFold(r.name, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf(`there is no row %q; the command "list" names them`, name)
		}
		rows = append(rows, all[i])
	}
	return rows, nil
}

// Run goes on after a side fails, since the other figures are still worth having.
func (c measureCommand) Run(ctx context.Context) (err error) {
	rows, err := c.selected()
	if err != nil {
		return err
	}
	results, err := c.load()
	if err != nil {
		return err
	}
	lab, err := rig.NewLab(c.Scale)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()

	var failures error
	for _, r := range rows {
		if len(c.Broker) > 0 && !slices.Equal(r.brokers, noBroker) {
			r.brokers = c.Broker
		}
		for _, broker := range r.brokers {
			fmt.Println("==", r.name, broker)
			started := time.Now()
			measured, failed := c.measure(ctx, lab, r, broker)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			failures = errors.Join(failures, failed)
			if failed == nil {
				measured = results.Merge(measured)
				if err := c.save(results); err != nil {
					return err
				}
			}
			fmt.Printf("\n%s\n%s took %.0f s\n\n", report.Results{measured}.Markdown(), r.name, time.Since(started).Seconds())
		}
	}
	return failures
}

// measure runs the sides in turn, so that a change in the machine's mood meets them all.
func (c measureCommand) measure(ctx context.Context, lab *rig.Lab, r row, broker rig.Broker) (report.Row, error) {
	measured := report.Row{Name: r.name, Broker: string(broker), Title: r.title, Scale: c.Scale, Machine: rig.Machine(), Goals: r.goals}
	for _, s := range r.sides {
		measured.Sides = append(measured.Sides, report.Side{Name: s.name})
	}
	failures := make([]error, len(r.sides))
	for run := range c.Runs {
		for i, s := range r.sides {
			runs := &measured.Sides[i].Runs
			if len(*runs) > run || failures[i] != nil || ctx.Err() != nil || c.Sides != nil && !c.Sides.MatchString(s.name) {
				continue
			}
			profile, err := c.profile(r.name, string(broker), s.name)
			if err != nil {
				return measured, err
			}
			started := time.Now()
			samples, err := lab.Do(ctx, broker, profile, s.measure)
			if errors.Is(err, rig.ErrNeedsFake) {
				fmt.Printf("  %s is left out: %v\n", s.name, err)
			} else if err != nil {
				failures[i] = fmt.Errorf("%s %s, %s: %w", r.name, broker, s.name, err)
				fmt.Println("  FAILED:", failures[i])
			}
			for _, sample := range samples {
				*runs = append(*runs, sample)
				fmt.Printf("  %s, run %d (%.1f s): %s\n", s.name, len(*runs), time.Since(started).Seconds(), sample)
			}
		}
	}
	return measured, errors.Join(failures...)
}

var notInFileNames = regexp.MustCompile(`\W+`)

func (c measureCommand) profile(names ...string) (path string, err error) {
	if c.CPUProfile == "" {
		return "", nil
	}
	name := notInFileNames.ReplaceAllString(strings.Join(names, "-"), "-")
	return filepath.Join(c.CPUProfile, name+".pprof"), os.MkdirAll(c.CPUProfile, 0o755)
}
