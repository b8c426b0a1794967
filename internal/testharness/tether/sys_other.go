//go:build !unix

package tether

import (
	"errors"
	"syscall"
)

// Without /bin/sh NewGroup fails, so these never matter. They let tests that bring their own servers compile.

func detached(*User) *syscall.SysProcAttr { return nil }
func send(int, Signal) error              { return errors.ErrUnsupported }
func reap(int) (code int, exited bool)    { return -1, true }
