package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/tether"
	"github.com/inorder/inorder/relay"
)

// A process is a role, played by one child after another. It reaches the database through a proxy of its own.
type process struct {
	name   string
	system *system
	role   role
	proxy  *testharness.Proxy

	mu     sync.Mutex // A fault holds it for as long as it lasts.
	wanted bool
	older  bool // whether its next child is of the older release
	child  *testharness.Child
	starts int
}

func processName(t trade, index int) string { return fmt.Sprint(t, "-", index) }

// supervise keeps a child running while one is wanted. It fails if one ends for no good reason, as by a panic.
func (p *process) supervise(ctx context.Context) error {
	for retry.Sleep(ctx, 2*tick) {
		if err := p.revive(); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) revive() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.child != nil {
		code, exited := p.child.Exited()
		if !exited {
			return nil
		}
		if err := p.bury(); err != nil || code == exitCannotStart {
			return err
		}
		return fmt.Errorf("%s ended by itself, with exit status %d", p.name, code)
	}
	if !p.wanted {
		return nil
	}
	r := p.role
	r.Older = p.older
	if r.Trade == relayTrade {
		if r.Source = relay.Source(r.Options.Source); r.Options.Source == "mix" {
			r.Source = []relay.Source{relay.WAL, relay.Poll}[(r.Index+p.starts)%2]
		}
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	p.starts++
	p.child, err = testharness.StartChild(testharness.Command{Env: []string{roleVariable + "=" + string(encoded)}})
	return err
}

func (p *process) want(wanted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = wanted
}

// once waits for a live child that has printed mark, and keeps the supervisor away while do runs.
func (p *process) once(ctx context.Context, mark string, do func() error) error {
	return tether.Poll(ctx, func() (bool, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.child == nil {
			return false, nil
		}
		if _, exited := p.child.Exited(); exited || !strings.Contains(p.child.Output(), mark) {
			return false, nil
		}
		return true, do()
	})
}

// deploy replaces the child with one of the given release, and waits for that to start.
func (p *process) deploy(ctx context.Context, older bool) error {
	err := p.once(ctx, startedMark, func() error {
		p.older = older
		return p.terminate(ctx)
	})
	if err != nil {
		return err
	}
	return p.once(ctx, startedMark, func() error { return nil })
}

// dismiss ends the child cleanly, for good.
func (p *process) dismiss(ctx context.Context) error {
	return p.once(ctx, startedMark, func() error {
		p.wanted = false
		return p.terminate(ctx)
	})
}

// terminate needs p.mu.
func (p *process) terminate(ctx context.Context) error {
	code, err := p.child.Terminate(ctx)
	if err != nil {
		_, _ = p.child.Stop(context.WithoutCancel(ctx), tether.Quit) // to have its stacks in the log
	} else if code != 0 && code != exitCannotStart {
		err = fmt.Errorf("%s answered SIGTERM with exit status %d", p.name, code)
	}
	return errors.Join(err, p.bury())
}

// bury kills the child if there is one, and keeps its output. It needs p.mu.
func (p *process) bury() error {
	child := p.child
	if child == nil {
		return nil
	}
	p.child = nil
	output := child.Output()
	p.system.walStreams.Add(int64(strings.Count(output, "following the WAL")))
	return errors.Join(child.Close(), p.system.logs.keep(p.name, output))
}
