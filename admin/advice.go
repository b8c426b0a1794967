package admin

import (
	"fmt"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/shell"
	"github.com/inorder/inorder/outbox"
)

// Finding is something that is amiss, and what to do about it.
type Finding struct {
	// Code names the kind of trouble, for programs.
	Code string `json:"code"`
	What string `json:"what"`
	// Error is what the broker or the handler said, if either did.
	Error string `json:"error,omitempty"`
	// Advice is the steps to take, or the choices. Do is the same on one line.
	Advice []Advice `json:"advice"`
	Do     string   `json:"do"`
}

// Advice is words, and the command that they lead up to. Either may be empty.
type Advice struct {
	Words string `json:"words,omitempty"`
	// Command runs as it is: in a shell or, if it begins in capitals, as SQL.
	Command string `json:"command,omitempty"`
}

// NewFinding returns a finding with the given advice.
func NewFinding(code, what string, advice ...Advice) Finding {
	lines := column(advice, func(a Advice) string {
		if a.Words != "" && a.Command != "" {
			return a.Words + " `" + a.Command + "`"
		}
		return a.Words + a.Command
	})
	return Finding{Code: code, What: what, Advice: advice, Do: strings.Join(lines, "; ")}
}

// run advises a command of inorder's. The words may be empty.
func (a *Admin) run(words string, command ...string) Advice {
	return Advice{words, shell.Command(a.db.Schema, command...)}
}

// runElsewhere is run for another service's database. That one's schema is not known here, so the command names none.
func runElsewhere(words string, command ...string) Advice {
	return Advice{words, shell.Command("", command...)}
}

// runOn is run for a command that ends with an aggregate.
func (a *Admin) runOn(aggregate outbox.Aggregate, words string, command ...string) Advice {
	return a.run(words, append(command, shell.Operands(aggregate.Type, aggregate.ID)...)...)
}

func seconds(s float64) time.Duration { return time.Duration(s) * time.Second }

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
