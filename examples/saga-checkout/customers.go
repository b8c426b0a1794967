package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/saga"
)

const (
	orderEvery = 25 * time.Millisecond
	// maxOpen keeps a slow machine from drowning in checkouts that then all time out.
	maxOpen = 400
)

type product struct {
	sku   string
	cents int
	stock int
}

// catalogue returns enough stock for so many orders, except that the teapots run out.
func catalogue(orders int) []product {
	plenty := 2 * orders
	return []product{
		{"cup", 9_00, plenty}, {"grinder", 85_00, plenty}, {"kettle", 49_00, plenty},
		{"scale", 35_00, plenty}, {"tea", 12_50, plenty}, {"teapot", 60_00, orders * 3 / 10},
	}
}

// A visit is an order, and what its customer does next.
type visit struct {
	shop.Order
	// cancelAfter is zero for a customer who does not cancel.
	cancelAfter time.Duration
}

func orderID(n int) string { return fmt.Sprintf("order-%05d", n) }

func inventVisits(opts options) []visit {
	random, products := rand.New(rand.NewPCG(opts.seed, 0)), catalogue(opts.orders)
	visits := make([]visit, opts.orders)
	for i := range visits {
		v := &visits[i]
		v.Order = shop.Order{ID: orderID(i + 1), Customer: fmt.Sprint("customer-", i+1), Card: goodCard}
		for _, p := range random.Perm(len(products))[:1+random.IntN(3)] {
			v.Lines = append(v.Lines, shop.Line{SKU: products[p].sku, Cents: products[p].cents, Quantity: 1 + random.IntN(2)})
		}
		switch percent := random.IntN(100); {
		case percent < 8:
			v.Card = declinedCard
		case percent < 12:
			v.Card = slowCard
		case percent < 18:
			v.cancelAfter = 500*time.Millisecond + stage.UpTo(random, time.Second)
		case percent < 26:
			v.Customer = shop.Fraudster
		case percent < 29 && opts.chaos:
			v.Card = silentCard
		case percent < 37 && opts.chaos:
			v.Customer = shop.Stranger
		}
	}
	return visits
}

// checkOut starts a checkout. A real service would write its own rows in the same transaction.
func (d *demo) checkOut(ctx context.Context, order shop.Order) error {
	return d.front.Tx(ctx, func(tx *inorder.Tx) error {
		_, err := d.checkout.Start(ctx, tx, tx.Sagas(), order.ID, order)
		return err
	})
}

// placeOrders starts a checkout for each visit, and cancels some.
func (d *demo) placeOrders(ctx context.Context) error {
	customers, ctx := errgroup.WithContext(ctx)
	for i, v := range d.visits {
		for retry.Sleep(ctx, orderEvery) && i-int(d.finished.Load()) >= maxOpen {
			continue
		}
		customers.Go(func() error {
			err := d.checkOut(ctx, v.Order)
			if err != nil || v.cancelAfter == 0 || !retry.Sleep(ctx, v.cancelAfter) {
				return err
			}
			if err := d.front.Sagas().Cancel(ctx, v.ID, "by the customer"); !errors.Is(err, saga.ErrTooLate) {
				return err
			}
			return nil
		})
	}
	return customers.Wait()
}
