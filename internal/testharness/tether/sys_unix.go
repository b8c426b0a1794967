//go:build unix

package tether

import (
	"errors"
	"syscall"
)

var signals = map[Signal]syscall.Signal{
	Interrupt: syscall.SIGINT, Quit: syscall.SIGQUIT, Terminate: syscall.SIGTERM,
	Kill: syscall.SIGKILL, Freeze: syscall.SIGSTOP, Thaw: syscall.SIGCONT,
}

// detached keeps a terminal's Ctrl-C from the child, so that the parent decides the order in which things stop.
func detached(u *User) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true}
	if u != nil {
		attr.Credential = &syscall.Credential{Uid: u.UID, Gid: u.GID}
	}
	return attr
}

func send(pid int, sig Signal) error {
	if err := syscall.Kill(pid, signals[sig]); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// reap collects an ended child without blocking, which os.Process cannot do.
func reap(pid int) (code int, exited bool) {
	var status syscall.WaitStatus
	got, _ := syscall.Wait4(pid, &status, syscall.WNOHANG, nil)
	return status.ExitStatus(), got == pid
}
