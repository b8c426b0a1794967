package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/saga"
)

// evidence is what a run left behind, read back from Kafka and from each service's tables.
type evidence struct {
	sagas map[string]saga.Info
	// committed and published hold the outbox's events and the topics' records, by aggregate type.
	committed, published map[string][]sighting
	journal              []sighting
	orders               []orderRow
	stock                []stockRow
}

// An orderRow is one order as three services see it.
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

// A finding is one line of the audit.
type finding struct {
	subject string
	ok      bool
	detail  string
}

const ordersSQL = `
	SELECT id, coalesce(status, ''), coalesce(charges, 0), coalesce(charged, 0), coalesce(refunded, 0), coalesce(booked, 0)
	FROM orders
	FULL JOIN (SELECT order_id AS id, count(*) FILTER (WHERE cents > 0) AS charges, sum(cents) AS charged,
	                  sum(cents) FILTER (WHERE refunded) AS refunded FROM charges GROUP BY 1) c USING (id)
	FULL JOIN (SELECT order_id AS id, sum(revenue) AS booked FROM journal GROUP BY 1) j USING (id)`

func (d *demo) gather(ctx context.Context) (e evidence, err error) {
	e = evidence{sagas: map[string]saga.Info{}, committed: map[string][]sighting{}, published: map[string][]sighting{}}
	for after, more := "", true; more; {
		page, err := d.sagas.List(ctx, saga.Filter{After: after, Limit: 1000})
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
		if e.committed[name], err = query[sighting](ctx, pool, `SELECT aggregate_id, version FROM events WHERE aggregate_type = $1`, name); err != nil {
			return e, err
		}
		if e.published[name], err = d.readTopic(ctx, topic); err != nil {
			return e, err
		}
	}
	if e.journal, err = query[sighting](ctx, pool, `SELECT order_id, version FROM journal ORDER BY line`); err != nil {
		return e, err
	}
	if e.orders, err = query[orderRow](ctx, pool, ordersSQL); err != nil {
		return e, err
	}
	e.stock, err = query[stockRow](ctx, pool, `SELECT sku, available, reserved, shipped FROM stock`)
	return e, err
}

func query[Row any](ctx context.Context, pool *pgxpool.Pool, sql string, args ...any) ([]Row, error) {
	rows, _ := pool.Query(ctx, sql, args...) // CollectRows returns the error.
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
}

// audit holds the evidence against what the customers ordered.
func (e evidence) audit(visits []visit) []finding {
	sold := map[string]shop.Order{}
	for _, v := range visits {
		if e.sagas[v.ID].Status == saga.Completed {
			sold[v.ID] = v.Order
		}
	}
	return []finding{e.auditSagas(visits), e.auditTopics(), e.auditJournal(), e.auditMoney(sold), e.auditStock(sold, catalogue(len(visits)))}
}

func (e evidence) auditSagas(visits []visit) finding {
	rows := map[string]string{}
	for _, order := range e.orders {
		rows[order.ID] = order.Status
	}
	var completed, compensated int
	for _, v := range visits {
		switch status, row := e.sagas[v.ID].Status, rows[v.ID]; {
		case status == saga.Completed && row == "confirmed":
			completed++
		case status == saga.Compensated && (row == "cancelled" || row == ""): // It may be cancelled before it is placed.
			compensated++
		}
	}
	neither := len(visits) - completed - compensated
	return finding{"sagas", neither == 0, fmt.Sprintf("%d completed, %d compensated, %d neither", completed, compensated, neither)}
}

func (e evidence) auditTopics() finding {
	var committed, published []sighting
	for _, name := range slices.Sorted(maps.Keys(e.committed)) {
		qualified := func(all, events []sighting) []sighting {
			for _, event := range events {
				all = append(all, sighting{name + "/" + event.Aggregate, event.Version})
			}
			return all
		}
		committed, published = qualified(committed, e.committed[name]), qualified(published, e.published[name])
	}
	t := compare(committed, published)
	return finding{"Kafka", t.faithful(), fmt.Sprintf("%d events, commands and replies: %d lost, %d reordered, %d stray, %d duplicated",
		t.committed, t.lost, t.reordered, t.strays, t.duplicated)}
}

func (e evidence) auditJournal() finding {
	committed := e.committed[shop.OrderType]
	delivered, applied := compare(committed, e.published[shop.OrderType]), compare(committed, e.journal)
	return finding{"consumer", applied.faithful() && applied.duplicated == 0,
		fmt.Sprintf("%d order events: %d lost, %d reordered, %d stray, %d applied twice; duplicates absorbed: %d",
			applied.committed, applied.lost, applied.reordered, applied.strays, applied.duplicated, max(0, delivered.duplicated-applied.duplicated))}
}

func (e evidence) auditMoney(sold map[string]shop.Order) finding {
	var charged, refunded, booked, twice, wrong int
	for _, order := range e.orders {
		charged, refunded, booked = charged+order.Charged, refunded+order.Refunded, booked+order.Booked
		if order.Charges > 1 {
			twice++
		}
		if due := sold[order.ID].Cents(); order.Charged-order.Refunded != due || order.Booked != due {
			wrong++
		}
	}
	return finding{"money", twice == 0 && wrong == 0, fmt.Sprintf("%s charged, %s refunded, %s booked: %d charged twice, %d unbalanced",
		dollars(charged), dollars(refunded), dollars(booked), twice, wrong)}
}

func (e evidence) auditStock(sold map[string]shop.Order, products []product) finding {
	ordered := map[string]int{}
	for _, order := range sold {
		for _, line := range order.Lines {
			ordered[line.SKU] += line.Quantity
		}
	}
	var units, shipped, reserved, wrong int
	for _, p := range products {
		units += ordered[p.sku]
		if !slices.Contains(e.stock, stockRow{SKU: p.sku, Available: p.stock - ordered[p.sku], Shipped: ordered[p.sku]}) {
			wrong++
		}
	}
	for _, row := range e.stock {
		shipped, reserved = shipped+row.Shipped, reserved+row.Reserved
	}
	return finding{"stock", wrong == 0, fmt.Sprintf("%d units sold, %d shipped, %d still reserved: %d products unbalanced", units, shipped, reserved, wrong)}
}

func dollars(cents int) string { return fmt.Sprintf("$%.2f", float64(cents)/100) }
