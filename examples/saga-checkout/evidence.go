package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// evidence is what a run left behind, read back from Kafka and from each service's tables.
type evidence struct {
	sagas map[string]saga.Info
	// committed and published hold the outbox's events and the topics' records, by aggregate type.
	committed, published map[string][]outbox.Event
	journal              []outbox.Event
	orders               []orderRow
	stock                []stockRow
}

// An orderRow is one order as the orders service, the payment provider and the books see it.
type orderRow struct {
	ID, Status        string
	Charges           int
	Charged, Refunded int
	Booked            int
}

type stockRow struct {
	SKU                          string
	Available, Reserved, Shipped int
}

const ordersSQL = `
	SELECT id, coalesce(status, ''), coalesce(charges, 0), coalesce(charged, 0), coalesce(refunded, 0), coalesce(booked, 0)
	FROM orders
	FULL JOIN (SELECT order_id AS id, count(*) FILTER (WHERE cents > 0) AS charges, sum(cents) AS charged,
	                  sum(cents) FILTER (WHERE refunded) AS refunded FROM charges GROUP BY 1) c USING (id)
	FULL JOIN (SELECT order_id AS id, sum(revenue) AS booked FROM journal GROUP BY 1) j USING (id)`

func (d *demo) gather(ctx context.Context) (e evidence, err error) {
	e = evidence{sagas: map[string]saga.Info{}, committed: map[string][]outbox.Event{}, published: map[string][]outbox.Event{}}
	for after, more := "", true; more; {
		page, err := d.front.Sagas().List(ctx, saga.Filter{After: after, Limit: 1000})
		if err != nil {
			return e, err
		}
		for _, info := range page {
			e.sagas[info.ID], after = info, info.ID
		}
		more = len(page) > 0
	}
	pool := d.shop.Pool
	for name, topic := range d.shop.Topics() {
		if e.committed[name], err = queryEvents(ctx, pool, name, `SELECT aggregate_id, version, id FROM retained_events WHERE aggregate_type = $1`, name); err != nil {
			return e, err
		}
		if e.published[name], err = d.ReadTopic(ctx, topic); err != nil {
			return e, err
		}
	}
	if e.journal, err = queryEvents(ctx, pool, shop.OrderType, `SELECT order_id, version, '' FROM journal ORDER BY line`); err != nil {
		return e, err
	}
	if e.orders, err = query(ctx, pool, pgx.RowToStructByPos[orderRow], ordersSQL); err != nil {
		return e, err
	}
	e.stock, err = query(ctx, pool, pgx.RowToStructByPos[stockRow], `SELECT sku, available, reserved, shipped FROM stock`)
	return e, err
}

// queryEvents reads rows of aggregate id, version and event id, which is empty where it is not known.
func queryEvents(ctx context.Context, pool *pgxpool.Pool, aggregateType, sql string, args ...any) ([]outbox.Event, error) {
	return query(ctx, pool, func(row pgx.CollectableRow) (event outbox.Event, err error) {
		event.Aggregate.Type = aggregateType
		err = row.Scan(&event.Aggregate.ID, &event.Version, &event.ID)
		return event, err
	}, sql, args...)
}

func query[Row any](ctx context.Context, pool *pgxpool.Pool, scan pgx.RowToFunc[Row], sql string, args ...any) ([]Row, error) {
	rows, _ := pool.Query(ctx, sql, args...) // CollectRows returns the error.
	return pgx.CollectRows(rows, scan)
}
