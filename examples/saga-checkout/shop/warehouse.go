package shop

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/saga"
)

// Warehouse has app carry out the checkout's remote steps. Each command takes effect once, and a Release comes only
// for a Reserve that did, so the handlers can simply add and subtract.
func Warehouse(app *inorder.Service) {
	warehouse := app.Participant("warehouse")
	saga.Handle(warehouse, Reserve, reserve)
	saga.Handle(warehouse, Release, release)
	saga.Handle(warehouse, Ship, ship)
}

func reserve(ctx context.Context, tx pgx.Tx, request saga.Request[Line]) (reply struct{}, err error) {
	line := request.Body
	updated, err := tx.Exec(ctx, `
		UPDATE stock SET available = available - $2, reserved = reserved + $2
		WHERE sku = $1 AND available >= $2`, line.SKU, line.Quantity)
	if err == nil && updated.RowsAffected() == 0 {
		err = saga.Refuse("out of stock")
	}
	return reply, err
}

func release(ctx context.Context, tx pgx.Tx, request saga.Request[Line]) (reply struct{}, err error) {
	line := request.Body
	_, err = tx.Exec(ctx, `UPDATE stock SET reserved = reserved - $2, available = available + $2 WHERE sku = $1`,
		line.SKU, line.Quantity)
	return reply, err
}

func ship(ctx context.Context, tx pgx.Tx, request saga.Request[[]Line]) (reply struct{}, err error) {
	// Shipments lock rows in one order, so that they cannot deadlock.
	slices.SortFunc(request.Body, func(a, b Line) int { return strings.Compare(a.SKU, b.SKU) })
	var batch pgx.Batch
	for _, line := range request.Body {
		batch.Queue(`UPDATE stock SET reserved = reserved - $2, shipped = shipped + $2 WHERE sku = $1`, line.SKU, line.Quantity)
	}
	return reply, tx.SendBatch(ctx, &batch).Close()
}
