package testharness

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// A Proxy forwards loopback TCP connections to a target, and breaks them on request.
type Proxy struct {
	listener net.Listener
	running  sync.WaitGroup
	toLose   atomic.Bool
	lost     atomic.Int64

	mu     sync.Mutex
	target string
	mode   proxyMode
	links  map[*link]struct{}
}

// proxyMode is what happens to a new connection.
type proxyMode int

const (
	forwarding proxyMode = iota
	refusing
	hanging
)

// StartProxy starts a proxy for the server at target, a host and port.
func StartProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	p.running.Go(p.accept)
	return p, nil
}

// NewProxy is StartProxy for tests.
func NewProxy(t TB, target string) *Proxy {
	t.Helper()
	return start(t, "start a proxy", func(context.Context) (*Proxy, error) { return StartProxy(target) })
}

// Addr returns the host and port that clients should use.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes the open connections. New ones work.
func (p *Proxy) Cut() { p.each(func(l *link) { l.cut() }) }

// Silence makes the open connections drop everything, a close included, as a lost route does. New ones work.
func (p *Proxy) Silence() { p.each(func(l *link) { l.silent.Store(true) }) }

// Refuse closes the open connections, and each new one at once, until Restore.
func (p *Proxy) Refuse() {
	p.setMode(refusing)
	p.Cut()
}

// Hang silences the open connections, and accepts new ones without ever answering them, until Restore.
func (p *Proxy) Hang() {
	p.setMode(hanging)
	p.Silence()
}

// Restore forwards new connections again. Silent ones stay silent until Cut.
func (p *Proxy) Restore() { p.setMode(forwarding) }

// SwitchTo sends new connections to another server. Follow it with Cut or Silence for a failover.
func (p *Proxy) SwitchTo(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// LoseNextCommitReply lets PostgreSQL's next COMMIT succeed, and cuts the connection in place of the reply.
// It needs sslmode=disable. It sees pipelined and prepared COMMITs, but not implicit ones.
func (p *Proxy) LoseNextCommitReply() { p.toLose.Store(true) }

// LostCommitReplies returns how many replies LoseNextCommitReply has cost so far.
func (p *Proxy) LostCommitReplies() int { return int(p.lost.Load()) }

// Close closes every connection and stops the proxy.
func (p *Proxy) Close() error {
	p.Refuse()
	err := p.listener.Close()
	p.running.Wait()
	return err
}

func (p *Proxy) setMode(mode proxyMode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode = mode
}

func (p *Proxy) each(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		do(l)
	}
}

// A link is one client's connection and the one made for it.
type link struct {
	cut    func()
	silent atomic.Bool
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		ctx, cut := context.WithCancel(context.Background())
		l := &link{cut: cut}
		p.mu.Lock()
		p.links[l] = struct{}{}
		mode, target := p.mode, p.target
		p.mu.Unlock()

		p.running.Go(func() {
			switch mode {
			case forwarding:
				p.forward(ctx, l, client, target)
			case hanging:
				<-ctx.Done()
			case refusing:
			}
			cut()
			_ = client.Close()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, l)
		})
	}
}

func (p *Proxy) forward(ctx context.Context, l *link, client net.Conn, target string) {
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	p.running.Go(func() { l.pump(client, server, func([]byte) bool { return true }) })
	p.running.Go(func() { l.pump(server, client, p.commitFilter()) })
	<-ctx.Done()
}

func (l *link) pump(from, to net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		switch {
		case l.silent.Load() && err != nil:
			return
		case l.silent.Load():
			continue
		case err == nil && pass(buffer[:n]):
			if _, err := to.Write(buffer[:n]); err == nil {
				continue
			}
		}
		l.cut()
		return
	}
}

// commitTag is the CommandComplete message that PostgreSQL sends once a COMMIT is durable.
const commitTag = "C\x00\x00\x00\x0bCOMMIT\x00"

// commitFilter returns a test for one connection's replies, which is false for the reply to lose.
func (p *Proxy) commitFilter() func([]byte) bool {
	var window []byte // starts with the end of the last read, since the tag may straddle two
	return func(data []byte) bool {
		window = append(append(window[:0], window[max(0, len(window)-len(commitTag)+1):]...), data...)
		if p.toLose.Load() && bytes.Contains(window, []byte(commitTag)) && p.toLose.Swap(false) {
			p.lost.Add(1)
			return false
		}
		return true
	}
}
