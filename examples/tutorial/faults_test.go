package main

import (
	"testing"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

func TestNoFaultLosesATeapot(t *testing.T) {
	t.Parallel()
	sagatest.Faults(t, func(t *testing.T) sagatest.Scenario[Order] {
		r := sagatest.New(t, Checkout)
		create(t, r.DB, ordersTables)
		create(t, r.DB, stockTables)
		answerCommands(r.Participant("stock"))
		return sagatest.Scenario[Order]{
			Runner: r,
			State:  Order{Goods{"order-1", "teapot", 2}, "visa"},
			Check: func(s saga.Saga[Order]) {
				left := "5"
				if s.Status == saga.Completed {
					left = "3"
				}
				expect(t, r.DB, `SELECT available::text FROM stock`, left)
			},
		}
	})
}
