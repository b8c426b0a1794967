package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/saga"
)

// A demo is the shop, open for business on a stage.
type demo struct {
	*stage.Stage
	opts options
	shop shop.Shop
	// front takes the customers' requests. It is never run: the child processes do the work.
	front    *inorder.Service
	checkout *saga.Definition[shop.Order]
	cast     *stage.Cast
	visits   []visit
	finished atomic.Int64
}

// runDemo returns nil only if the audit passes.
func runDemo(ctx context.Context, s *stage.Stage, opts options) error {
	d, err := openShop(ctx, s, opts)
	if err != nil {
		return err
	}
	if opts.ui {
		return d.runWithPage(ctx)
	}
	return d.tradeAndReport(ctx)
}

func (d *demo) tradeAndReport(ctx context.Context) error {
	if err := d.trade(ctx); err != nil {
		return err
	}
	return d.report(ctx)
}

func openShop(ctx context.Context, s *stage.Stage, opts options) (*demo, error) {
	pool, err := s.CreateSchema(ctx, s.Name, shop.Tables)
	if err != nil {
		return nil, err
	}
	for _, p := range catalogue(opts.orders) {
		if _, err := pool.Exec(ctx, `INSERT INTO stock (sku, available) VALUES ($1, $2)`, p.sku, p.stock); err != nil {
			return nil, err
		}
	}
	common := role{Run: s.Name, DatabaseURL: s.DatabaseURL, Brokers: s.Kafka.Brokers(), Source: opts.source}
	d := &demo{Stage: s, opts: opts, shop: common.shop(pool), visits: inventVisits(opts)}
	d.checkout = shop.Checkout(d.shop.Payments)
	if d.front, err = inorder.New(pool, d.shop.Config("front")); err != nil {
		return nil, err
	}
	for _, topic := range d.shop.Topics() {
		if err := s.CreateTopic(ctx, topic); err != nil {
			return nil, err
		}
	}
	return d, d.startCast(ctx, common)
}

func (d *demo) startCast(ctx context.Context, common role) (err error) {
	if d.cast, err = d.NewCast(); err != nil {
		return err
	}
	if common.ProviderAddr, err = d.cast.Addr(); err != nil {
		return err
	}
	if err := d.cast.Start(processes(common, d.opts)...); err != nil {
		return err
	}
	return d.cast.Await(ctx, "the relays to share the work", func() (bool, error) { return shardsAreShared(ctx, d.shop.Pool) })
}

// trade places the orders and does the killing, and returns once nothing is left in flight.
func (d *demo) trade(ctx context.Context) error {
	d.Printf("\nRunning %d checkouts (seed %d)\n", d.opts.orders, d.opts.seed)
	began := time.Now()
	group, trading := errgroup.WithContext(ctx)
	killing, stopKilling := context.WithCancel(trading)
	group.Go(func() error { return d.placeOrders(trading) })
	group.Go(func() error {
		defer stopKilling()
		return d.showProgress(trading, began)
	})
	group.Go(func() error {
		if d.opts.chaos {
			return d.cast.KillAtRandom(killing, rand.New(rand.NewPCG(d.opts.seed, 1)))
		}
		return d.cast.Watch(killing, func(name string) {
			d.Printf("%6.1fs  SIGKILL %s, between Kafka's ack and saving it. The others take over when its lease ends.\n",
				time.Since(began).Seconds(), name)
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if len(d.cast.Kills()) == 0 {
		return errors.New("no process was killed, so there is nothing to show; place more orders")
	}
	return d.settle(ctx)
}

// showProgress returns once every checkout has ended or is stuck.
func (d *demo) showProgress(ctx context.Context, began time.Time) error {
	const width = 25
	every := max(time.Second, time.Duration(d.opts.orders)*orderEvery/10)
	for shown, moved := began, began; retry.Sleep(ctx, 200*time.Millisecond); {
		var started, completed, compensated, stuck int
		err := d.shop.Pool.QueryRow(ctx, `
			SELECT count(*), count(*) FILTER (WHERE status = 'completed'),
			       count(*) FILTER (WHERE status = 'compensated'), count(*) FILTER (WHERE status = 'stuck')
			FROM sagas`).Scan(&started, &completed, &compensated, &stuck)
		if err != nil {
			return err
		}
		finished := completed + compensated + stuck
		if d.finished.Swap(int64(finished)) != int64(finished) {
			moved = time.Now()
		}
		if finished == d.opts.orders || time.Since(shown) >= every {
			shown = time.Now()
			bar := width * finished / d.opts.orders
			d.Printf("%6.1fs  %s%s %5d running %5d completed %5d compensated\n", time.Since(began).Seconds(),
				strings.Repeat("█", bar), strings.Repeat("░", width-bar), started-finished, completed, compensated)
		}
		if finished == d.opts.orders {
			return nil
		} else if time.Since(moved) > stage.Patience {
			return fmt.Errorf("no checkout has ended for %v", stage.Patience)
		}
	}
	return ctx.Err()
}

// settle waits until the relays have published everything, and the consumers have read it, duplicates included.
func (d *demo) settle(ctx context.Context) error {
	err := d.cast.Await(ctx, "the relays to publish everything", func() (bool, error) { return outboxIsDrained(ctx, d.shop.Pool) })
	topics := d.shop.Topics()
	for group, topic := range map[string]string{
		"books.journal": shop.OrderType, "warehouse.warehouse.commands": "warehouse.commands", "orders.replies": d.shop.Replies(),
	} {
		if err == nil {
			err = d.cast.Await(ctx, group+" to catch up", func() (bool, error) { return d.HasRead(ctx, d.shop.Prefix+group, topics[topic]) })
		}
	}
	if err != nil {
		return err
	}
	// The warehouse may only now have answered a command that its saga gave up on.
	return d.cast.Await(ctx, "the last replies", func() (bool, error) { return outboxIsDrained(ctx, d.shop.Pool) })
}

func shardsAreShared(ctx context.Context, pool *pgxpool.Pool) (shared bool, err error) {
	err = pool.QueryRow(ctx, `
		SELECT count(*) = $1 AND max(owned) - min(owned) <= 1 AND count(owner) = count(*)
		FROM (SELECT owner, count(*) AS owned FROM shards GROUP BY owner) s`, relays).Scan(&shared)
	return shared, err
}

func outboxIsDrained(ctx context.Context, pool *pgxpool.Pool) (drained bool, err error) {
	err = pool.QueryRow(ctx, `
		SELECT NOT EXISTS (SELECT FROM events LEFT JOIN cursors USING (aggregate_type, aggregate_id)
		                   WHERE version >= coalesce(next_version, 1))`).Scan(&drained)
	return drained, err
}
