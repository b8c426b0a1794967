// Package testharness starts servers, runs child processes and injects network faults.
//
// Functions that take a context return errors, and serve programs as well as tests. Those that take a TB fail the
// test instead, and clean up after it. Everything listens on loopback, and nothing outlives the process.
package testharness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/internal/testharness/tether"
)

const (
	// Patience is how long a test waits for a condition. It is far more than an idle machine needs.
	Patience = time.Minute
	// startTimeout allows for downloading a server.
	startTimeout = 8 * time.Minute
)

// TB is what this package needs of a test. *testing.T, *testing.B and *rapid.T all have it.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Main runs a package's tests, stops the shared servers, checks that no goroutine is left, and exits.
func Main(m *testing.M, ignore ...goleak.Option) {
	// The tests mostly wait, so more run at once than there are cores. The command line is parsed later, and decides.
	SetFlag("test.parallel", max(8, runtime.GOMAXPROCS(0)))
	code := m.Run()
	err := errors.Join(closeSharedKafka(), localpg.CloseShared())
	if code == 0 && err == nil {
		err = findLeaks(ignore)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testharness:", err)
		code = 1
	}
	os.Exit(code)
}

// SetFlag changes the default of a test binary's numeric flag. Call it before Main.
func SetFlag(name string, value int) {
	if err := flag.Set(name, strconv.Itoa(value)); err != nil {
		panic(err)
	}
}

// leakPatience is how long goroutines get to end. goleak waits half a second, but pgx may take 15 s to give up on a silent connection.
var leakPatience = 16 * time.Second

func findLeaks(ignore []goleak.Option) error {
	http.DefaultClient.CloseIdleConnections() // left by downloading PostgreSQL
	ignore = append(ignore,
		// sarama's metrics library starts one ticker per process and has no way to stop it.
		goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"),
	)
	for deadline := time.Now().Add(leakPatience); ; {
		if err := goleak.Find(ignore...); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// NoError fails the test if there is an error.
func NoError(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually polls cond until it is true, and fails the test if that takes longer than Patience.
func Eventually(t TB, what string, cond func() bool) {
	t.Helper()
	must(t, "wait for "+what, Patience, func(ctx context.Context) error {
		return tether.Poll(ctx, func() (bool, error) { return cond(), nil })
	})
}

// Receive returns the next value of a channel, and fails the test if that takes longer than Patience.
func Receive[T any](t TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("nothing arrived within %s", Patience)
	}
	return value
}

// Postgres starts a PostgreSQL for one test alone, to be stopped, crashed or failed over.
func Postgres(t TB, opts localpg.Options) *localpg.Server {
	t.Helper()
	return start(t, "start PostgreSQL", func(ctx context.Context) (*localpg.Server, error) {
		return localpg.Start(ctx, opts)
	})
}

// Standby starts a server that follows primary.
func Standby(t TB, primary *localpg.Server) *localpg.Standby {
	t.Helper()
	return start(t, "start a standby", primary.StartStandby)
}

// Pool opens a pool that is closed when the test ends.
func Pool(t TB, config *pgxpool.Config) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// PostgresURL returns the URL of the process's shared PostgreSQL, for tests that need no migrated schema.
func PostgresURL(t TB) (url string) {
	t.Helper()
	must(t, "start PostgreSQL", startTimeout, func(ctx context.Context) (err error) {
		url, err = localpg.SharedURL(ctx)
		return err
	})
	return url
}

func must(t TB, what string, timeout time.Duration, do func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := do(ctx); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// start opens something that is closed when the test ends.
func start[T io.Closer](t TB, what string, open func(context.Context) (T, error)) (opened T) {
	t.Helper()
	must(t, what, startTimeout, func(ctx context.Context) (err error) {
		opened, err = open(ctx)
		return err
	})
	t.Cleanup(func() {
		if err := opened.Close(); err != nil {
			t.Fatalf("clean up after %q: %v", what, err)
		}
	})
	return opened
}
