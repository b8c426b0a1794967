package localpg

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// unprivilegedUser returns the account to run PostgreSQL as, or nil for the current one.
func unprivilegedUser() (*tether.User, error) {
	var account *tether.User
	if os.Geteuid() != 0 {
		return account, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL does not run as root, and there is no other user: %w", err)
	}
	var uid, gid int64 // negative on macOS
	if _, err := fmt.Sscan(nobody.Uid+" "+nobody.Gid, &uid, &gid); err != nil {
		return nil, fmt.Errorf("user nobody: %w", err)
	}
	return &tether.User{UID: uint32(uid), GID: uint32(gid)}, nil
}

// own gives a file to the server's user.
func (s *Server) own(path string) error {
	if s.user == nil {
		return nil
	}
	return os.Lchown(path, int(s.user.UID), int(s.user.GID))
}

func (s *Server) writeFile(path, content string) error {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return err
	}
	return s.own(path)
}

// copyTree copies a folder for the server's user. Files may vanish meanwhile, as those of a running server do.
func (s *Server) copyTree(from, to string, skipFile func(relative string) bool) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || !skipFile(path)) {
			target := filepath.Join(to, path)
			if err = copyEntry(filepath.Join(from, path), target, entry); err == nil {
				err = s.own(target)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func copyEntry(from, to string, entry fs.DirEntry) error {
	if entry.IsDir() {
		return os.Mkdir(to, 0o700)
	}
	if entry.Type() == fs.ModeSymlink {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

func (s *Server) emptyDir(path string) error {
	return errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700), s.own(path))
}
