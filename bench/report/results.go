// Package report keeps the benchmark's results, judges them against their
// targets, and renders them as Markdown and as a chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// Metric names a figure by its unit.
type Metric string

// Sample is what one run of one side measured.
type Sample map[Metric]float64

// Side is one contender's runs.
type Side struct {
	Name string   `json:"name"`
	Runs []Sample `json:"runs"`
}

// Spread is the median and the extremes of a side's runs.
type Spread struct{ Min, Median, Max float64 }

// Spread returns false if no run measured the metric.
func (s Side) Spread(metric Metric) (Spread, bool) {
	var values []float64
	for _, run := range s.Runs {
		if value, ok := run[metric]; ok {
			values = append(values, value)
		}
	}
	n := len(values)
	if n == 0 {
		return Spread{}, false
	}
	slices.Sort(values)
	return Spread{Min: values[0], Median: (values[(n-1)/2] + values[n/2]) / 2, Max: values[n-1]}, true
}

// Row is one comparison on one broker.
type Row struct {
	Name    string  `json:"name"`
	Broker  string  `json:"broker,omitempty"`
	Title   string  `json:"title"`
	Scale   float64 `json:"scale"`
	Machine string  `json:"machine"`
	Sides   []Side  `json:"sides"`
	Goals   []Goal  `json:"goals"`
}

func (r Row) label() string {
	if r.Broker == "" {
		return r.Name
	}
	return r.Name + ", " + r.Broker
}

func (r Row) side(name string) Side {
	if i := slices.IndexFunc(r.Sides, func(s Side) bool { return s.Name == name }); i >= 0 {
		return r.Sides[i]
	}
	return Side{}
}

// Results are the latest figures of each row.
type Results []Row

// Load reads a results file. A missing one is empty.
func Load(path string) (Results, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var results Results
	if err := json.Unmarshal(text, &results); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return results, nil
}

// JSON returns what [Load] reads.
func (rs Results) JSON() ([]byte, error) {
	text, err := json.MarshalIndent(rs, "", " ")
	return append(text, '\n'), err
}

// Merge replaces the row's earlier figures, and returns it as stored. A side
// that has no runs keeps its earlier ones, if they are comparable.
func (rs *Results) Merge(row Row) Row {
	at := slices.IndexFunc(*rs, func(old Row) bool { return old.label() == row.label() })
	if at < 0 {
		*rs = append(*rs, row)
		return row
	}
	if old := (*rs)[at]; old.Scale == row.Scale && old.Machine == row.Machine {
		for i, side := range row.Sides {
			if len(side.Runs) == 0 {
				row.Sides[i].Runs = old.side(side.Name).Runs
			}
		}
	}
	(*rs)[at] = row
	return row
}
