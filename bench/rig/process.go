package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// Spawn runs this program with other arguments, until the run ends.
func (r *Run) Spawn(env []string, args ...string) *tether.Process { return r.Start(self(env, args...)) }

// Start runs a command until the run ends.
func (r *Run) Start(command tether.Command) *tether.Process {
	process := Must(r.Group.Start(command))
	r.Cleanup(func() { Must(process.Stop(context.WithoutCancel(r.Ctx), tether.Kill)) })
	return process
}

func self(env []string, args ...string) tether.Command {
	return tether.Command{Path: Must(os.Executable()), Args: args, Env: env}
}

// peakMegabytes returns the most memory that a process has had resident.
func peakMegabytes(pid int) float64 {
	_, status, _ := strings.Cut(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "VmHWM:")
	var kibibytes float64
	Must(fmt.Sscan(status, &kibibytes))
	return kibibytes * 1024 / 1e6
}

// CPUTime returns how long a process's threads have run, or zero if it has
// ended. It reads the scheduler's count, since clock ticks are too coarse for
// a process that is nearly idle.
func CPUTime(pid int) (total time.Duration) {
	for _, thread := range Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))) {
		var nanoseconds int64
		Must(fmt.Sscan(string(Must(os.ReadFile(filepath.Clean(thread+"/schedstat")))), &nanoseconds))
		total += time.Duration(nanoseconds)
	}
	return total
}
