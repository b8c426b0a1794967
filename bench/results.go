package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/inorder/inorder/bench/report"
)

// folder holds the results, and the table and chart made from them.
type folder struct {
	Out string `default:"results" help:"Folder of results.json, table.md and chart.svg."`
}

func (f folder) load() (report.Results, error) {
	return report.Load(filepath.Join(f.Out, "results.json"))
}

func (f folder) save(results report.Results) error {
	rows := allRows(1)
	place := func(r report.Row) int {
		return slices.IndexFunc(rows, func(known row) bool { return known.name == r.Name })
	}
	slices.SortStableFunc(results, func(a, b report.Row) int { return place(a) - place(b) })
	text, err := results.JSON()
	if err != nil {
		return err
	}
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(f.Out, name), []byte(content), 0o644)
	}
	return errors.Join(os.MkdirAll(f.Out, 0o755), write("results.json", string(text)),
		write("table.md", results.Markdown()+"\n"+results.Legend()), write("chart.svg", results.SVG()))
}

type renderCommand struct{ folder }

func (c renderCommand) Run() error {
	results, err := c.load()
	if err != nil {
		return err
	}
	fmt.Print(results.Markdown())
	return c.save(results)
}

type listCommand struct{}

func (listCommand) Run() error {
	for _, r := range allRows(1) {
		fmt.Printf("%s %v: %s\n", r.name, r.brokers, r.title)
		for _, s := range r.sides {
			fmt.Println("  ", s.name)
		}
	}
	return nil
}
