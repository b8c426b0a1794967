package localpg

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// templating has one server of a process run initdb while the others wait for its copy.
var templating sync.Mutex

// fromTemplate fills the data folder with a copy of an empty cluster from the user's cache, which takes a fifth of
// the work of initdb. The copies share a system identifier, as those of one backup do.
func (s *Server) fromTemplate(ctx context.Context) error {
	template, err := s.template()
	if err != nil {
		return s.fromScratch(ctx) // The user has no cache.
	}
	templating.Lock()
	if _, err := os.Stat(template); err != nil {
		defer templating.Unlock()
		if err := s.initdb(ctx); err != nil {
			return err
		}
		_ = s.saveAs(template) // Without it, the next server runs initdb too.
		return s.setPassword(ctx)
	}
	templating.Unlock()
	if err = s.copyTree(template, s.data(), func(string) bool { return false }); err == nil {
		err = s.setPassword(ctx)
	}
	if err != nil {
		return fmt.Errorf("copy the empty cluster %s, which is safe to delete: %w", template, err)
	}
	return nil
}

func (s *Server) fromScratch(ctx context.Context) error {
	if err := s.initdb(ctx); err != nil {
		return err
	}
	return s.setPassword(ctx)
}

// template returns the folder for the empty cluster of this build of PostgreSQL.
func (s *Server) template() (string, error) {
	cache, cacheErr := os.UserCacheDir()
	info, statErr := os.Stat(filepath.Join(s.origin, "postgres"))
	if err := errors.Join(cacheErr, statErr); err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Append(nil, s.origin, info.Size(), info.ModTime().UnixNano(), os.Getenv("TZ"), initdbOptions))
	return filepath.Join(cache, "inorder", fmt.Sprintf("cluster-%x", key[:8])), nil
}

func (s *Server) saveAs(template string) error {
	if err := os.MkdirAll(filepath.Dir(template), 0o750); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(template), "initdb-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, os.DirFS(s.data())); err != nil {
		return err
	}
	// Processes may race to here. One rename wins, and nobody sees half a folder.
	return os.Rename(scratch, template)
}

// A password keeps the machine's other users out. It is random, so SCRAM's slow hash would only slow the tests.
var initdbOptions = []string{"--username=postgres", "--auth=md5", "--encoding=UTF8", "--locale=C", "--no-sync"}

// initdb makes a cluster whose password is thrown away, so that a template holds none that is in use.
func (s *Server) initdb(ctx context.Context) error {
	file := filepath.Join(s.group.Dir, "password")
	if err := s.writeFile(file, rand.Text()); err != nil {
		return err
	}
	return s.group.Run(ctx, s.command("initdb", append([]string{"--pgdata", s.data(), "--pwfile", file}, initdbOptions...)...))
}

func (s *Server) setPassword(ctx context.Context) error {
	if err := s.writeFile(filepath.Join(s.group.Dir, "password.sql"), "ALTER ROLE postgres PASSWORD '"+s.password+"'\n"); err != nil {
		return err
	}
	c := s.command("postgres", "--single", "-F", "-D", s.data(), "-c", "exit_on_error=on", "-c", "shared_buffers=1MB", "postgres")
	c.Path, c.Args = "/bin/sh", append([]string{"-c", `exec "$0" "$@" <password.sql`, c.Path}, c.Args...)
	return s.group.Run(ctx, c)
}
