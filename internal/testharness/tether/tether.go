// Package tether ties processes and a scratch folder to the life of the current process.
//
// A watchdog shell reads a pipe that only this process holds open. However this process ends, SIGKILL included, the
// kernel closes the pipe, and the watchdog ends the processes and removes the folder. The package starts no
// goroutine, so a server that stays up until exit trips no leak check.
package tether

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

// watchdog takes a folder and a signal name, and reads "+ pid" and "- pid" lines until the pipe closes.
const watchdog = `
trap '' HUP INT TERM
pids=' '
while read -r op pid; do
	case $op in
	+) pids="$pids$pid " ;;
	-) case $pids in *" $pid "*) pids="${pids%% $pid *} ${pids#* $pid }" ;; esac ;;
	esac
done
for pid in $pids; do kill -s "$2" -- "-$pid"; kill -s CONT -- "-$pid"; done
for pid in $pids; do
	tries=0
	while kill -0 "$pid"; do
		if [ $((tries += 1)) -gt 50 ]; then kill -s KILL -- "-$pid"; break; fi
		sleep 0.1
	done
done
rm -rf -- "$1"`

// A Group is a scratch folder and the processes that work in it.
type Group struct {
	// Dir is the scratch folder. Only its owner can enter it.
	Dir string

	lastSignal Signal
	pipe       *os.File
	watchdog   *exec.Cmd

	mu        sync.Mutex
	processes []*Process
	ports     []io.Closer
	closed    bool
}

// NewGroup creates a folder named after name and starts its watchdog. When the group ends, lastSignal goes to each
// process that still runs, and SIGKILL follows five seconds later.
func NewGroup(name string, lastSignal Signal) (*Group, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer read.Close()
	dir, err := os.MkdirTemp("", "inorder-"+name+"-")
	if err != nil {
		return nil, errors.Join(err, write.Close())
	}
	cmd := exec.Command("/bin/sh", "-c", watchdog, "inorder-watchdog", dir, string(lastSignal))
	cmd.Stdin = read
	cmd.SysProcAttr = detached(nil)
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start the watchdog: %w", err), write.Close(), os.Remove(dir))
	}
	return &Group{Dir: dir, lastSignal: lastSignal, pipe: write, watchdog: cmd}, nil
}

// Close ends the group's processes and removes its folder. Later calls do nothing.
func (g *Group) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	g.closed = true
	for _, p := range g.processes {
		p.end(g.lastSignal)
	}
	for _, port := range g.ports {
		_ = port.Close()
	}
	return errors.Join(g.pipe.Close(), g.watchdog.Wait())
}
