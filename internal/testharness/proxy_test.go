package testharness_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
)

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
	return conn
}

// wantNoAnswer checks that do gets neither an answer nor a closed connection.
func wantNoAnswer(t *testing.T, do func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := do(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want no answer", err)
	}
}

func TestProxyBreaksConnections(t *testing.T) {
	t.Parallel()
	server := testharness.Postgres(t, localpg.Options{})
	proxy := testharness.NewProxy(t, server.Addr())
	url := server.URLVia(proxy.Addr())
	dial := func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}

	conn := connect(t, url)
	proxy.Cut()
	testharness.Eventually(t, "the cut", func() bool { return conn.Ping(t.Context()) != nil })

	conn = connect(t, url)
	proxy.Silence()
	wantNoAnswer(t, conn.Ping)
	check(t, dial(t.Context()))

	proxy.Hang()
	wantNoAnswer(t, dial)
	proxy.Refuse()
	if dial(t.Context()) == nil {
		t.Fatal("connected through a refusing proxy")
	}
	proxy.Restore()
	check(t, dial(t.Context()))

	other := testharness.Postgres(t, localpg.Options{}) // its password differs
	proxy.SwitchTo(other.Addr())
	connect(t, other.URLVia(proxy.Addr()))
}

func TestProxyLetsACommitThroughAndLosesItsReply(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server := testharness.Postgres(t, localpg.Options{})
	proxy := testharness.NewProxy(t, server.Addr())
	direct := connect(t, server.URL())
	_, err := direct.Exec(ctx, "CREATE TABLE t (n int)")
	check(t, err)

	plain := func(conn *pgx.Conn) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO t VALUES (1)")
			return err
		})
	}
	pipelined := func(conn *pgx.Conn) error {
		var batch pgx.Batch
		batch.Queue("BEGIN")
		batch.Queue("INSERT INTO t VALUES (1)")
		batch.Queue("COMMIT")
		return conn.SendBatch(ctx, &batch).Close()
	}
	for i, commit := range []func(*pgx.Conn) error{plain, pipelined} {
		conn := connect(t, server.URLVia(proxy.Addr()))
		check(t, commit(conn))
		proxy.LoseNextCommitReply()
		if commit(conn) == nil {
			t.Fatal("the client saw its commit succeed")
		}
		var rows int
		check(t, direct.QueryRow(ctx, "SELECT count(*) FROM t").Scan(&rows))
		if lost := proxy.LostCommitReplies(); rows != 2*(i+1) || lost != i+1 {
			t.Fatalf("round %d: %d rows and %d lost replies", i, rows, lost)
		}
	}
}
