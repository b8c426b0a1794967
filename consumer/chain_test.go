package consumer_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// backlog has a1, b1, c1 and d1 take turns on one connection, and returns their messages.
// The next always waits when one commits. Chains last as long as the test, unless adjust says otherwise.
func (f *fixture) backlog(pool *pgxpool.Pool, h consumer.Handler, adjust func(*consumer.Consumer), middleware ...message.HandlerMiddleware) (*feed, []*message.Message) {
	var c *consumer.Consumer
	first := newGate(f.t)
	c = f.consumerOn(pool, consumer.Config{Concurrency: 1, RetryDelay: time.Hour}, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		for first.pass(); c.Queued() > 1 && !c.AwaitsConnection() && ctx.Err() == nil; {
			time.Sleep(time.Millisecond)
		}
		return h(ctx, tx, e)
	})
	if c.SetChainFor(time.Hour); adjust != nil {
		adjust(c)
	}
	in := f.feed(c, middleware...)
	sent := in.send(event("a", 1))
	testharness.Receive(f.t, first.reached)
	sent = append(sent, in.send(event("b", 1), event("c", 1), event("d", 1))...)
	testharness.Eventually(f.t, "a backlog", func() bool { return c.Queued() == len(sent) })
	first.open()
	return in, sent
}

func (f *fixture) wantFirstEffects(aggregates ...string) {
	f.t.Helper()
	for _, id := range aggregates {
		f.wantEffects(id, id+"1")
	}
}

// chainedCommits counts the commits that begin the next transaction.
type chainedCommits struct{ atomic.Int64 }

func (*chainedCommits) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*chainedCommits) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}
func (*chainedCommits) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func (*chainedCommits) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (n *chainedCommits) TraceBatchStart(ctx context.Context, _ *pgx.Conn, start pgx.TraceBatchStartData) context.Context {
	for _, query := range start.Batch.QueuedQueries {
		if query.SQL == "COMMIT AND CHAIN" {
			n.Add(1)
		}
	}
	return ctx
}

func TestBacklogSharesRoundTripsButNoTransactions(t *testing.T) {
	for _, mode := range queryModes {
		t.Run(mode.String(), func(t *testing.T) {
			f := setUp(t)
			var commits chainedCommits
			pool := f.pool(f.URL, func(c *pgxpool.Config) {
				c.MaxConns, c.ConnConfig.DefaultQueryExecMode, c.ConnConfig.Tracer = 1, mode, &commits
				c.ConnConfig.RuntimeParams["synchronous_commit"] = "off"
				c.ConnConfig.RuntimeParams["lock_timeout"] = "7min"
				c.ConnConfig.RuntimeParams["default_transaction_isolation"] = "serializable"
			})
			var settings []string
			var committed []int
			_, sent := f.backlog(pool, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
				var s string
				var n int
				err := tx.QueryRow(ctx, `SELECT concat_ws(', ', current_setting('transaction_isolation'), current_setting('synchronous_commit'),
					current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout'))`).Scan(&s)
				err = errors.Join(err, f.Pool.QueryRow(ctx, `SELECT count(*) FROM effects`).Scan(&n))
				settings, committed = append(settings, s), append(committed, n)
				return errors.Join(err, record(ctx, tx, e))
			}, nil)
			awaitAcks(t, sent...)

			f.wantFirstEffects("a", "b", "c", "d")
			equal(t, "effects that each handler found committed", []int{0, 1, 2, 3}, committed)
			for _, s := range settings {
				equal(t, "settings", "read committed, on, 7min, 25s", s)
			}
			equal(t, "commits that began the next transaction", 3, commits.Load())
		})
	}
}

func TestFailedCommitInABacklogParksOnlyItsEvent(t *testing.T) {
	for _, mode := range queryModes {
		t.Run(mode.String(), func(t *testing.T) {
			f := setUp(t)
			f.exec(`CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
			pool := f.pool(f.URL, func(c *pgxpool.Config) { c.MaxConns, c.ConnConfig.DefaultQueryExecMode = 1, mode })
			_, sent := f.backlog(pool, failing("b1", new(atomic.Bool), heedless(`INSERT INTO once VALUES (1), (1)`)), nil)
			awaitAcks(t, sent...)
			f.wantFirstEffects("a", "c", "d")
			f.wantEffects("b")
			f.wantParked("b1 failed")
			if reason := f.parked()[0].LastError; !strings.Contains(reason, "once_n_key") {
				t.Fatalf("parked with %q", reason)
			}
		})
	}
}

func TestRetriesOfAFailedCommitHoldUpNoOtherAggregate(t *testing.T) {
	f := setUp(t)
	f.exec(`CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	first, second, retrying := newGate(t), newGate(t), newGate(t)
	c := f.consumerOn(f.Pool, consumer.Config{Concurrency: 2, Timeout: time.Hour}, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		if e.ID != "a1" {
			return second.holding("b1")(ctx, tx, e)
		}
		first.pass()
		return heedless(`INSERT INTO once VALUES (1), (1)`)(ctx, tx)
	})
	c.SetChainFor(time.Hour)
	in := f.feed(c, onError(func(error) { retrying.pass() }))
	defer retrying.open()
	sent := in.send(event("a", 1), event("b", 1))
	testharness.Receive(t, first.reached)
	testharness.Receive(t, second.reached)
	sent = append(sent, in.send(event("c", 1))...)
	testharness.Eventually(t, "c1 to wait for a connection", c.AwaitsConnection)
	first.open()
	testharness.Receive(t, retrying.reached)
	second.open()
	awaitAcks(t, sent[1:]...)
	f.wantFirstEffects("b", "c")
}

// onError is middleware that tells of each error, unless the router is closing.
func onError(tell func(error)) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			produced, err := next(msg)
			if err != nil && msg.Context().Err() == nil {
				tell(err)
			}
			return produced, err
		}
	}
}

func TestWhatAHandlerSetsForItsTransactionFailsNoEventOfABacklog(t *testing.T) {
	// The role may not use inorder's schema.
	for _, set := range []string{`SET TRANSACTION READ ONLY`, `SET LOCAL ROLE pg_monitor`, `SET LOCAL search_path = ''`} {
		for _, mode := range queryModes {
			t.Run(set+"/"+mode.String(), func(t *testing.T) {
				f := setUp(t)
				pool := f.pool(f.URL, func(c *pgxpool.Config) { c.MaxConns, c.ConnConfig.DefaultQueryExecMode = 1, mode })
				_, sent := f.backlog(pool, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
					if err := record(ctx, tx, e); err != nil {
						return err
					}
					_, err := tx.Exec(ctx, set)
					return err
				}, nil, onError(func(err error) { t.Error(err) }))
				awaitAcks(t, sent...)
				f.wantFirstEffects("a", "b", "c", "d")
			})
		}
	}
}

func TestLostCommitReplyInABacklogHasOneEffect(t *testing.T) {
	f := setUp(t)
	f.forbidParking()
	pool, proxy, _ := f.proxied()
	_, sent := f.backlog(pool, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		proxy.LoseNextCommitReply()
		return record(ctx, tx, e)
	}, nil)
	awaitAcks(t, sent...)
	f.wantFirstEffects("a", "b", "c", "d")
	if proxy.LostCommitReplies() == 0 {
		t.Fatal("no reply was lost")
	}
}

func TestEventIsAckedThoughTheNextOnesCursorIsLocked(t *testing.T) {
	f := setUp(t)
	g, applied := newGate(t), make(chan error, 1)
	go func() { applied <- f.consumer(g.holding("b1")).Apply(ctx, event("b", 1)) }()
	testharness.Receive(t, g.reached)
	_, sent := f.backlog(f.poolOf(1), record, nil)
	awaitAcks(t, sent[0])
	wantUnacked(t, sent[1])

	g.open()
	f.must(<-applied)
	awaitAcks(t, sent...)
	f.wantFirstEffects("a", "b", "c", "d")
	f.wantParked()
}

func TestTxThatAHandlerKeptCannotReachTheNextTransaction(t *testing.T) {
	for name, keep := range map[string]func(pgx.Tx) (pgx.Tx, error){
		"transaction": func(tx pgx.Tx) (pgx.Tx, error) { return tx, nil },
		"savepoint":   func(tx pgx.Tx) (pgx.Tx, error) { return tx.Begin(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			var kept pgx.Tx
			var closed int
			_, sent := f.backlog(f.poolOf(1), func(ctx context.Context, tx pgx.Tx, e outbox.Event) (err error) {
				if kept != nil && errors.Is(record(ctx, kept, e), pgx.ErrTxClosed) {
					closed++
				}
				kept, err = keep(tx)
				return err
			}, nil)
			awaitAcks(t, sent...)
			equal(t, "uses that found it closed", 3, closed)
		})
	}
}

func TestLargeObjectsThatAHandlerKeptCannotReachTheNextTransaction(t *testing.T) {
	f := setUp(t)
	var kept *pgx.LargeObjects
	var closed int
	_, sent := f.backlog(f.poolOf(1), func(ctx context.Context, tx pgx.Tx, _ outbox.Event) error {
		if kept != nil {
			if _, err := kept.Create(ctx, 0); errors.Is(err, pgx.ErrTxClosed) {
				closed++
			}
		}
		kept = new(tx.LargeObjects())
		return nil
	}, nil)
	awaitAcks(t, sent...)
	equal(t, "uses that found it closed", 3, closed)
}

func TestMiddlewareGetsTheOnlyConnectionDuringABacklog(t *testing.T) {
	f := setUp(t)
	f.forbidParking()
	pool := f.poolOf(1)
	_, sent := f.backlog(pool, record, func(c *consumer.Consumer) { c.SetChainFor(time.Second) },
		func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				if err := pool.Ping(msg.Context()); err != nil {
					return nil, err
				}
				return next(msg)
			}
		})
	awaitAcks(t, sent...)
	f.wantFirstEffects("a", "b", "c", "d")
}

func TestBacklogLeavesThePoolToOthersInTurn(t *testing.T) {
	f := setUp(t)
	var commits chainedCommits
	pool := f.pool(f.URL, func(c *pgxpool.Config) { c.ConnConfig.Tracer = &commits })
	const chainFor = 10 * time.Millisecond
	_, sent := f.backlog(pool, func(context.Context, pgx.Tx, outbox.Event) error {
		time.Sleep(2 * chainFor)
		return nil
	}, func(c *consumer.Consumer) { c.SetChainFor(chainFor) })
	awaitAcks(t, sent...)
	equal(t, "commits that kept the connection", 0, commits.Load())
}
