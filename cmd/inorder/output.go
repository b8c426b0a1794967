package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/shell"
)

// show prints a result: value as JSON, or what draw makes of it for people.
func (s *session) show(value any, draw func(*page)) error {
	s.meter.stop()
	if !s.JSON {
		p := newPage(s.stdout)
		draw(p)
		return p.out.Flush()
	}
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(s.stdout, escape(string(text), func(r rune) string {
		if r == '\n' { // JSON escapes those within strings, but lets other controls through.
			return "\n"
		}
		var units string
		for _, unit := range utf16.AppendRune(nil, r) {
			units += fmt.Sprintf(`\u%04x`, unit)
		}
		return units
	}))
	return err
}

// printable escapes all that could steer a terminal or break a table.
func printable(text string) string {
	return escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

func escape(text string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(spell(r))
		}
	}
	return out.String()
}

// page is text for people. Everything on it passes through printable.
type page struct{ out *tabwriter.Writer }

func newPage(w io.Writer) *page { return &page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (p *page) line(format string, args ...any) {
	fmt.Fprintln(p.out, printable(fmt.Sprintf(format, args...)))
}

// row prints cells, aligned with those of the rows around it.
func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if at, ok := cell.(time.Time); ok {
			cell = at.UTC().Format(time.RFC3339)
		}
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(p.out, strings.Join(texts, "\t"))
}

// table starts a table, after an empty line.
func (p *page) table(headings ...any) {
	p.line("")
	p.row(headings...)
}

// tableOf prints a whole table, unless it has no rows.
func (p *page) tableOf(rows [][]any, headings ...any) {
	if len(rows) > 0 {
		p.table(headings...)
	}
	for _, cells := range rows {
		p.row(cells...)
	}
}

func (p *page) findings(findings []admin.Finding) {
	for _, f := range findings {
		mark := "!"
		if f.Code == admin.Unchecked {
			mark = "?"
		}
		p.line("%s %s", mark, f.What)
		if f.Error != "" {
			p.line("    %s", f.Error)
		}
		for _, advice := range f.Advice {
			if advice.Words != "" {
				p.line("  %s", advice.Words)
			}
			if advice.Command != "" {
				p.line("    %s", shell.Pasteable(advice.Command))
			}
		}
	}
}

// about marks an estimate.
func about(estimated bool, value any) string {
	if estimated {
		return fmt.Sprintf("about %v (estimated)", value)
	}
	return fmt.Sprint(value)
}
