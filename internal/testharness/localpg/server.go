// Package localpg runs a private PostgreSQL on loopback, for tests, benchmarks and the demo.
//
// The server and its folder go away when the process that started it ends, however it ends.
package localpg

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// Options configure a server. The zero value suits tests.
type Options struct {
	// Durable leaves fsync and full-page writes on, for benchmarks and crash tests.
	Durable bool
	// Settings are server settings by name. They override this package's own.
	Settings map[string]string
}

// A Server is a PostgreSQL cluster. Its methods that stop or start it must not be called concurrently.
type Server struct {
	opts       Options
	group      *tether.Group
	user       *tether.User // nil unless this process is root, which PostgreSQL refuses to be
	bin        string       // the folder of its programs
	origin     string       // bin, or what that is a copy of
	port       int
	password   string
	postmaster *tether.Process
}

// Start creates a cluster and returns once it accepts connections. The context bounds only the start.
func Start(ctx context.Context, opts Options) (*Server, error) {
	return create(ctx, opts, (*Server).fromTemplate)
}

func create(ctx context.Context, opts Options, fill func(*Server, context.Context) error) (_ *Server, err error) {
	// SIGQUIT is an immediate shutdown. Unlike SIGKILL it releases the shared memory.
	group, err := tether.NewGroup("postgres", tether.Quit)
	if err != nil {
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("start PostgreSQL: %w", err), group.Close())
		}
	}()
	s := &Server{opts: opts, group: group, password: rand.Text()}
	if s.user, err = unprivilegedUser(); err != nil {
		return nil, err
	}
	if s.port, err = group.Port(); err != nil {
		return nil, err
	}
	if err := s.own(group.Dir); err != nil {
		return nil, err
	}
	if err := s.findPrograms(); err != nil {
		return nil, err
	}
	if err := fill(s, ctx); err != nil {
		return nil, err
	}
	return s, s.Start(ctx)
}

// Start starts a stopped server again, on the same port.
func (s *Server) Start(ctx context.Context) error {
	if s.postmaster != nil {
		if _, exited := s.postmaster.Exited(); !exited {
			return errors.New("PostgreSQL is already running")
		}
	}
	args := []string{"-D", s.data()}
	for name, value := range s.settings() {
		args = append(args, "-c", name+"="+value)
	}
	postmaster, err := s.group.Start(s.command("postgres", args...))
	if err != nil {
		return err
	}
	s.postmaster = postmaster
	return postmaster.Await(ctx, s.ready)
}

func (s *Server) settings() map[string]string {
	settings := map[string]string{"max_connections": "500", "max_locks_per_transaction": "128"}
	if !s.opts.Durable {
		settings["fsync"], settings["full_page_writes"] = "off", "off"
		settings["wal_init_zero"] = "off"
		settings["shared_preload_libraries"] = "plpgsql" // Or each of many short sessions would load it.
		if version, _ := os.ReadFile(s.data("PG_VERSION")); string(version) >= "18" {
			settings["io_method"] = "sync" // Every file is in the page cache, so workers only add a wait.
		}
	}
	maps.Copy(settings, s.opts.Settings)
	settings["listen_addresses"] = "127.0.0.1"
	settings["port"] = strconv.Itoa(s.port)
	settings["unix_socket_directories"] = ""
	return settings
}

// ready reads the status that the postmaster keeps in its lock file, as pg_ctl does.
func (s *Server) ready() bool {
	content, _ := os.ReadFile(s.data("postmaster.pid"))
	lines := strings.Split(string(content), "\n")
	return len(lines) > 7 && lines[0] == strconv.Itoa(s.postmaster.PID()) && strings.TrimSpace(lines[7]) == "ready"
}

// Stop shuts the server down cleanly, ending open sessions, and keeps its data.
func (s *Server) Stop(ctx context.Context) error {
	_, err := s.postmaster.Stop(ctx, tether.Interrupt)
	return err
}

// Close ends the server and removes its data.
func (s *Server) Close() error { return s.group.Close() }

// Addr returns the server's host and port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// URL returns a superuser's connection string.
func (s *Server) URL() string { return s.URLVia("") }

// URLVia returns URL with another host and port, such as a proxy's.
func (s *Server) URLVia(addr string) string {
	return "postgres://postgres:" + s.password + "@" + cmp.Or(addr, s.Addr()) + "/postgres?sslmode=disable"
}

// Log returns what the server has logged since it last started.
func (s *Server) Log() string { return s.postmaster.Output() }

func (s *Server) data(path ...string) string {
	return filepath.Join(s.group.Dir, "data", filepath.Join(path...))
}

func (s *Server) command(program string, args ...string) tether.Command {
	// On macOS the postmaster refuses to start without a valid locale.
	env := []string{"LC_ALL=C"}
	return tether.Command{Path: filepath.Join(s.bin, program), Args: args, Env: env, Dir: s.group.Dir, User: s.user}
}
