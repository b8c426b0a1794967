package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/internal/retry"
)

// trickleEvery is the mean time between checkouts while the shop stays open.
const trickleEvery = 500 * time.Millisecond

// runWithPage is the demo with the page up. After the audit, customers keep coming until ctx ends.
func (d *demo) runWithPage(ctx context.Context) error {
	url, err := d.ServePage(ctx, d.shop.Pool, d.Name)
	if err != nil {
		return err
	}
	d.Printf("Page        %s\n", url)
	if err := d.tradeAndReport(ctx); err != nil {
		return err
	}
	d.Printf("\nThe shop stays open. Watch it at %s and end it with Ctrl-C.\n", url)
	if err := d.trickle(ctx); ctx.Err() == nil {
		return err
	}
	return stage.ErrClosingTime
}

// trickle has the demo's customers come again and again, at a calmer pace and with new ids.
func (d *demo) trickle(ctx context.Context) error {
	random := rand.New(rand.NewPCG(d.opts.seed, 2))
	for n := len(d.visits); retry.Sleep(ctx, stage.UpTo(random, 2*trickleEvery)); n++ {
		if _, err := d.cast.Check(); err != nil {
			return err
		}
		if n%len(d.visits) == 0 {
			if err := d.restock(ctx); err != nil {
				return fmt.Errorf("restock: %w", err)
			}
		}
		order := d.visits[n%len(d.visits)].Order
		order.ID = orderID(n + 1)
		if err := d.checkOut(ctx, order); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) restock(ctx context.Context) error {
	for _, p := range catalogue(len(d.visits)) {
		if _, err := d.shop.Pool.Exec(ctx, `UPDATE stock SET available = $2 WHERE sku = $1`, p.sku, p.stock); err != nil {
			return err
		}
	}
	return nil
}
