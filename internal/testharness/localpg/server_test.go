package localpg_test

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var check = testharness.NoError

// query runs statements on a new connection and returns the last value that they produce.
func query(t *testing.T, s *localpg.Server, sql string) (value string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), s.URL())
	check(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	check(t, err)
	for _, result := range results {
		for _, row := range result.Rows {
			value = string(row[0])
		}
	}
	return value
}

func want(t *testing.T, s *localpg.Server, sql, want string) {
	t.Helper()
	if got := query(t, s, sql); got != want {
		t.Fatalf("%s: got %q, want %q", sql, got, want)
	}
}

func TestServerIsPrivateAndComesBackOnItsPort(t *testing.T) {
	t.Parallel()
	s := testharness.Postgres(t, localpg.Options{Settings: map[string]string{"work_mem": "7MB"}})
	want(t, s, "SHOW listen_addresses", "127.0.0.1")
	want(t, s, "SHOW unix_socket_directories", "")
	want(t, s, "SHOW work_mem", "7MB")
	want(t, s, "SHOW fsync", "off")
	if _, err := pgx.Connect(t.Context(), "postgres://postgres:wrong@"+s.Addr()); err == nil {
		t.Fatal("a wrong password was accepted")
	}

	query(t, s, "CREATE UNLOGGED TABLE kept AS SELECT 1")
	check(t, s.Stop(t.Context()))
	if _, err := net.Dial("tcp", s.Addr()); err == nil {
		t.Fatal("a stopped server still listens")
	}
	check(t, s.Start(t.Context()))
	want(t, s, "SELECT count(*) FROM kept", "1")
}

func TestServersShareNeitherDataNorPassword(t *testing.T) {
	t.Parallel()
	first := testharness.Postgres(t, localpg.Options{})
	query(t, first, "CREATE TABLE mine ()")
	second := testharness.Postgres(t, localpg.Options{})
	want(t, second, "SELECT to_regclass('mine') IS NULL", "t")
	if _, err := pgx.Connect(t.Context(), first.URLVia(second.Addr())); err == nil {
		t.Fatal("another server's password was accepted")
	}
}

func TestServerStartsWhereNothingCanBeCached(t *testing.T) {
	testharness.PostgresURL(t) // A download does need the cache.
	t.Setenv("HOME", os.DevNull)
	t.Setenv("XDG_CACHE_HOME", os.DevNull)
	want(t, testharness.Postgres(t, localpg.Options{}), "SELECT 1", "1")
}

func TestBadSettingIsNamed(t *testing.T) {
	t.Parallel()
	_, err := localpg.Start(t.Context(), localpg.Options{Settings: map[string]string{"no_such_setting": "1"}})
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Fatalf("got %v, want an error that names the setting", err)
	}
}

func TestBothCrashesRunRecoveryAndOnlyOneChangesTheStartTime(t *testing.T) {
	t.Parallel()
	s := testharness.Postgres(t, localpg.Options{Durable: true})
	want(t, s, "SHOW fsync", "on")
	const started = "SELECT pg_postmaster_start_time()"
	const counts = "SELECT (SELECT count(*) FROM logged) || '/' || (SELECT count(*) FROM volatile)"
	first := query(t, s, "CREATE TABLE logged AS SELECT 1; CREATE UNLOGGED TABLE volatile AS SELECT 1;"+started)

	check(t, s.CrashBackend(t.Context()))
	want(t, s, counts, "1/0")
	want(t, s, started, first)

	query(t, s, "INSERT INTO volatile VALUES (1)")
	check(t, s.Crash(t.Context()))
	want(t, s, counts, "1/0")
	if query(t, s, started) == first {
		t.Fatal("the start time did not change")
	}
}

func TestLaggingStandbyLosesTheLastCommitsWhenPromoted(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	primary := testharness.Postgres(t, localpg.Options{})
	query(t, primary, "CREATE TABLE t AS SELECT 1 AS n")
	standby, err := primary.StartStandby(ctx)
	check(t, err)
	defer standby.Close()
	const rows = "SELECT string_agg(n::text, ',' ORDER BY n) FROM t"

	check(t, standby.Lag(ctx))
	query(t, primary, "INSERT INTO t VALUES (2)")
	want(t, standby.Server, rows, "1")
	check(t, standby.CatchUp(ctx))
	want(t, standby.Server, rows, "1,2")

	check(t, standby.Lag(ctx))
	query(t, primary, "INSERT INTO t VALUES (3)")
	check(t, standby.Promote(ctx))
	want(t, standby.Server, "INSERT INTO t VALUES (4);"+rows, "1,2,4")
}
