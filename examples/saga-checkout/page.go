package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/ui"
)

// trickleEvery is the mean time between checkouts while the shop stays open.
const trickleEvery = 500 * time.Millisecond

// errClosingTime is the interrupt that ends a demo with its page up, after the audit has passed. It is no failure.
var errClosingTime = errors.New("closing time")

// servePage serves the operator's page on loopback until the stage is closed.
func (d *demo) servePage(ctx context.Context) (url string, err error) {
	page, err := ui.New(d.shop.Pool, ui.Config{Schema: d.name, ShowPayloads: true})
	if err != nil {
		return "", err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: page, ReadHeaderTimeout: 10 * time.Second}
	d.closeLater(server)
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	return "http://" + listener.Addr().String() + "/", nil
}

// runWithPage is the demo with the page up. After the audit, customers keep coming until ctx ends.
func (d *demo) runWithPage(ctx context.Context) error {
	url, err := d.servePage(ctx)
	if err != nil {
		return err
	}
	d.printf("Page        %s\n", url)
	if err := d.tradeAndReport(ctx); err != nil {
		return err
	}
	d.printf("\nThe shop stays open. Watch it at %s and end it with Ctrl-C.\n", url)
	if err := d.trickle(ctx); ctx.Err() == nil {
		return err
	}
	return errClosingTime
}

// trickle has the demo's customers come again and again, at a calmer pace and with new ids.
func (d *demo) trickle(ctx context.Context) error {
	checkout, random := shop.Checkout(d.shop.Payments), rand.New(rand.NewPCG(d.opts.seed, 2))
	for n := len(d.visits); retry.Sleep(ctx, upTo(random, 2*trickleEvery)); n++ {
		if _, err := d.cast.check(); err != nil {
			return err
		}
		if n%len(d.visits) == 0 {
			if err := d.restock(ctx); err != nil {
				return fmt.Errorf("restock: %w", err)
			}
		}
		order := d.visits[n%len(d.visits)].Order
		order.ID = orderID(n + 1)
		err := pgx.BeginFunc(ctx, d.shop.Pool, func(tx pgx.Tx) error {
			_, err := checkout.Start(ctx, tx, d.sagas, order.ID, order)
			return err
		})
		if err != nil {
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
