package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inorder/inorder/admin"
)

// consent is the flags of a command that discards something.
type consent struct {
	DryRun bool   `help:"Show what would be done, and do nothing."`
	Yes    bool   `short:"y" help:"Do not ask."`
	Note   string `help:"Why, for the audit log."`
}

// confirm shows a plan and asks whether to carry it out.
func (s *session) confirm(ctx context.Context, c consent, plan func(*page)) error {
	if c.Yes {
		return nil
	}
	s.meter.stop()
	p := newPage(s.stderr)
	plan(p)
	fmt.Fprint(p.out, "Go ahead? [y/N] ")
	if err := p.out.Flush(); err != nil {
		return err
	}
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(s.stdin).ReadString('\n') // No answer is a no.
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done(): // So is Ctrl-C, which does not end the read.
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return nil
		}
	}
	return errors.New("nothing was changed; answer y, or pass --yes")
}

// carryOut acts on exactly the items that the plan showed, once it has consent.
// One that fails does not stop the others.
func carryOut[T any](ctx context.Context, s *session, c consent, verb string, items []T, plan func(*page), act func(T) error) error {
	if c.DryRun {
		return s.show(items, plan)
	}
	if len(items) == 0 {
		return errors.New("nothing matches")
	}
	if err := s.confirm(ctx, c, plan); err != nil {
		return err
	}
	done := 0
	for _, item := range items {
		if ctx.Err() != nil {
			break
		}
		s.progress("%s", admin.Progress{Verb: verb, Done: done, Total: len(items)})
		if err := act(item); err != nil {
			fmt.Fprintln(s.stderr, "inorder:", printable(err.Error()))
		} else {
			done++
		}
	}
	if err := s.tally(verb, done); err != nil || done == len(items) {
		return err
	}
	return fmt.Errorf("%d of %d were not %s", len(items)-done, len(items), verb)
}

func (s *session) tally(verb string, n int) error {
	return s.show(map[string]int{verb: n}, func(p *page) { p.line("%s %d", verb, n) })
}
