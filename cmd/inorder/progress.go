package main

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const progressEvery = time.Second

// A meter says each second what long work last reported, and for how long it has run. It goes by
// the clock, so that work which is one long statement, or waits for a lock, is not silent.
type meter struct {
	mu    sync.Mutex
	note  string
	timer *time.Timer
}

// progress reports how far work has got. Work that ends within a second prints nothing.
func (s *session) progress(format string, args ...any) {
	s.meter.set(s.stderr, printable(fmt.Sprintf(format, args...)))
}

func (m *meter) set(out io.Writer, note string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.note = note; m.timer != nil {
		return
	}
	var timer *time.Timer
	began := time.Now()
	timer = time.AfterFunc(progressEvery, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.timer == timer {
			fmt.Fprintf(out, "%s (%v)\n", m.note, time.Since(began).Round(time.Second))
			timer.Reset(progressEvery)
		}
	})
	m.timer = timer
}

// stop ends the reports, before a result or a question is printed.
func (m *meter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
}
