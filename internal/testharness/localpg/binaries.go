package localpg

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	embedded "github.com/fergusstrange/embedded-postgres"
)

// downloads are the oldest and the newest supported version.
var downloads = map[string]embedded.PostgresVersion{"download-14": embedded.V14, "download": embedded.V18}

func chosen() string { return strings.TrimSpace(os.Getenv("INORDER_PG_BIN")) }

// findPrograms finds the folder that holds initdb and postgres. INORDER_PG_BIN names one, or one of downloads.
func (s *Server) findPrograms() (err error) {
	switch choice := chosen(); {
	case choice == "":
		if dir, ok := installed(); ok {
			s.origin, s.bin = dir, dir
			return nil
		}
	case downloads[strings.ToLower(choice)] == "":
		if !holdsServer(choice) {
			return fmt.Errorf("INORDER_PG_BIN: %s does not hold both initdb and postgres", choice)
		}
		s.origin, err = filepath.Abs(choice)
		s.bin = s.origin
		return err
	}

	home, err := download()
	if err != nil {
		return fmt.Errorf("install PostgreSQL or set DATABASE_URL; downloading it failed: %w", err)
	}
	s.origin = filepath.Join(home, "bin")
	if s.user == nil {
		s.bin = s.origin
		return nil
	}
	// The server's user cannot enter root's cache.
	private := filepath.Join(s.group.Dir, "postgresql")
	s.bin = filepath.Join(private, "bin")
	return s.copyTree(home, private, func(string) bool { return false })
}

func installed() (dir string, ok bool) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		// The link's target has the client programs beside it.
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil && holdsServer(filepath.Dir(initdb)) {
			return filepath.Dir(initdb), true
		}
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/[1-9][0-9]/bin",
		"/usr/pgsql-[1-9][0-9]/bin",
		"/opt/homebrew/opt/postgresql*/bin",
		"/usr/local/opt/postgresql*/bin",
	} {
		dirs, _ := filepath.Glob(pattern)
		for _, dir := range slices.Backward(dirs) { // newest first
			if holdsServer(dir) {
				return dir, true
			}
		}
	}
	return "", false
}

func holdsServer(dir string) bool {
	_, initdbErr := os.Stat(filepath.Join(dir, "initdb"))
	_, postgresErr := os.Stat(filepath.Join(dir, "postgres"))
	return initdbErr == nil && postgresErr == nil
}

// download unpacks PostgreSQL into the user's cache, once, and returns its home folder.
var download = sync.OnceValues(func() (string, error) {
	version := cmp.Or(downloads[strings.ToLower(chosen())], downloads["download"])
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	home := filepath.Join(cache, "inorder", "postgresql-"+string(version))
	if holdsServer(filepath.Join(home, "bin")) {
		return home, nil
	}
	if err := os.MkdirAll(filepath.Dir(home), 0o750); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(home), "download-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)

	// The library unpacks only on its way to starting a server, which would be neither tethered nor able to run as
	// root. An encoding that does not exist stops it right after unpacking.
	unpacked := filepath.Join(scratch, "home")
	err = embedded.NewDatabase(embedded.DefaultConfig().Version(version).Encoding("unpack-only").Port(0).
		CachePath(scratch).BinariesPath(unpacked).RuntimePath(filepath.Join(scratch, "run")).Logger(io.Discard)).Start()
	if err == nil || !strings.Contains(err.Error(), "unable to init database") {
		return "", fmt.Errorf("unpack PostgreSQL %s: %w", version, err)
	}
	// Processes may race to here. One rename wins, and nobody sees half a folder.
	if err := os.Rename(unpacked, home); err != nil && !holdsServer(filepath.Join(home, "bin")) {
		return "", err
	}
	return home, nil
})
