package main

import (
	"fmt"
	"slices"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/saga"
)

// audit holds the evidence against what the customers ordered.
func (e evidence) audit(visits []visit) []stage.Finding {
	sold := map[string]shop.Order{}
	for _, v := range visits {
		if e.sagas[v.ID].Status == saga.Completed {
			sold[v.ID] = v.Order
		}
	}
	return []stage.Finding{e.auditSagas(visits), e.auditTopics(), e.auditJournal(), e.auditMoney(sold), e.auditStock(sold, catalogue(len(visits)))}
}

func (e evidence) auditSagas(visits []visit) stage.Finding {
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
	return stage.Found("sagas", neither == 0, "%d completed, %d compensated, %d neither", completed, compensated, neither)
}

func (e evidence) auditTopics() stage.Finding {
	var history inordertest.History
	for aggregateType, committed := range e.committed {
		history.Committed(committed...)
		history.Published(e.published[aggregateType]...)
	}
	r, err := history.Check()
	return stage.Found("Kafka", err == nil, "%d events, commands and replies: %d lost, %d reordered, %d invented, %d duplicated",
		r.Committed, r.Lost, r.Reordered, r.Phantom, r.Duplicated)
}

func (e evidence) auditJournal() stage.Finding {
	var history inordertest.History
	history.Committed(e.committed[shop.OrderType]...)
	history.Published(e.published[shop.OrderType]...)
	history.Expect("books")
	history.Applied("books", e.journal...)
	r, err := history.Check()
	return stage.Found("consumer", err == nil, "%d order events: %d lost, %d reordered, %d applied twice; duplicates absorbed: %d",
		r.Committed, r.MissingEffects, r.ReorderedEffects, r.DoubleEffects, max(0, r.Duplicated-r.DoubleEffects))
}

func (e evidence) auditMoney(sold map[string]shop.Order) stage.Finding {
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
	return stage.Found("money", twice == 0 && wrong == 0, "%s charged, %s refunded, %s booked: %d charged twice, %d unbalanced",
		dollars(charged), dollars(refunded), dollars(booked), twice, wrong)
}

func (e evidence) auditStock(sold map[string]shop.Order, products []product) stage.Finding {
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
	return stage.Found("stock", wrong == 0, "%d units sold, %d shipped, %d still reserved: %d products unbalanced", units, shipped, reserved, wrong)
}

func dollars(cents int) string { return fmt.Sprintf("$%.2f", float64(cents)/100) }
