// Package usertx is the one way to run users' code in a transaction of ours:
// handlers, steps and participants alike. It shares out the connections, bounds
// the code's time, abandons code that overruns, guards the transaction against
// it, and commits durably.
package usertx

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// StopGrace is how long running work may go on after a stop. It is within the 30
// seconds that Watermill's Router and Kubernetes allow by default.
const StopGrace = 25 * time.Second

// ErrStopped is the cause with which [Grace]'s context ends.
var ErrStopped = errors.New("the program is stopping")

// Grace returns the context for work that was begun before stop ended. It lasts grace longer.
func Grace(stop context.Context, grace time.Duration) (work context.Context, cancel func()) {
	work, end := context.WithCancelCause(context.WithoutCancel(stop))
	go func() {
		select {
		case <-stop.Done():
		case <-work.Done():
		}
		select {
		case <-time.After(grace):
			end(ErrStopped)
		case <-work.Done():
		}
	}()
	return work, func() { end(ErrStopped) }
}

// Blame says whose fault an error is.
type Blame int

const (
	// NotCode counts against nobody: the database failed, or the program is stopping.
	NotCode Blame = iota
	// Code returned an error, panicked, or left its transaction unfit to commit.
	Code
	// Deadline is code that overran its time.
	Deadline
	// Unclear is a connection that was lost under the code or its commit. The network
	// may have done that, or the code's own slow query. The commit may have happened.
	Unclear
)

type blamedError struct {
	error
	blame Blame
}

func (e blamedError) Unwrap() error { return e.error }

// Blamed returns err, with the given blame.
func Blamed(blame Blame, err error) error { return blamedError{err, blame} }

// BlameOf returns whose fault an error of this package is.
func BlameOf(err error) Blame {
	blamed, _ := errors.AsType[blamedError](err)
	return blamed.blame
}

// noticeTime is how long code gets to notice that its context has ended.
const noticeTime = 250 * time.Millisecond

// Run calls f, which has no transaction, and returns soon after its time is up even if f does not.
func Run(ctx context.Context, timeout time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	call := start(func() error { return f(ctx) })
	switch {
	case !call.await(ctx):
		return overran(ctx, errStillRunning)
	case call.err == nil:
		return nil
	case ctx.Err() != nil:
		return overran(ctx, call.err)
	}
	return Blamed(Code, call.err)
}

var errStillRunning = errors.New("it is still running, and was abandoned")

// overran is the error of code whose context ended first. err is what it made of that, if anything.
func overran(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), ErrStopped) {
		return Blamed(NotCode, errors.Join(ErrStopped, err))
	}
	if errors.Is(err, ctx.Err()) {
		return Blamed(Deadline, fmt.Errorf("overran its deadline: %w", err))
	}
	return Blamed(Deadline, errors.Join(fmt.Errorf("overran its deadline: %w", ctx.Err()), err))
}

// call is users' code on a goroutine that can be abandoned.
type call struct {
	returned chan struct{}
	// err may be read once returned is closed.
	err error
}

var errExited = errors.New("it ended its goroutine")

func start(f func() error) *call {
	c := &call{returned: make(chan struct{}), err: errExited}
	go func() {
		defer close(c.returned)
		defer func() {
			if cause := recover(); cause != nil {
				c.err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		growStack(0)
		c.err = f()
	}()
	return c
}

// growStack gives a new goroutine at once the stack that a query and some JSON need. Grown
// by doubling, deep in those calls, it made local sagas 7% slower.
//
//go:noinline
func growStack(i int) byte {
	var frame [12 << 10]byte
	return frame[i]
}

// await reports whether the code returned, before ctx ended or just after.
func (c *call) await(ctx context.Context) bool {
	select {
	case <-c.returned:
		return true
	case <-ctx.Done():
	}
	select {
	case <-c.returned:
		return true
	case <-time.After(noticeTime):
		return false
	}
}
