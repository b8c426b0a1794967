package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/examples/saga-checkout/shop"
)

// The payment provider's test cards.
const (
	goodCard     = "good"
	declinedCard = "declined"
	slowCard     = "slow"   // is charged, but only a retry gets an answer
	silentCard   = "silent" // is charged, and no attempt gets an answer
)

// provider stands in for a payment provider. Only the idempotency key keeps it from charging an order again.
type provider struct {
	pool *pgxpool.Pool
}

func (p provider) serve(ctx context.Context, addr string) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /charges", withCharge(p.charge))
	mux.HandleFunc("POST /charges/{key}/refund", withCharge(p.refund))
	server := &http.Server{Addr: addr, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.ListenAndServe()
}

func (p provider) charge(w http.ResponseWriter, r *http.Request, charge shop.Charge) error {
	if charge.Card == declinedCard {
		w.WriteHeader(http.StatusPaymentRequired)
		return nil
	}
	key := r.Header.Get("Idempotency-Key")
	inserted, err := p.pool.Exec(r.Context(), `INSERT INTO charges VALUES ($1, $2, $3, false) ON CONFLICT (key) DO NOTHING`,
		key, charge.Order, charge.Cents)
	if err != nil {
		return err
	}
	if charge.Card == silentCard || charge.Card == slowCard && inserted.RowsAffected() == 1 {
		<-r.Context().Done()
	}
	_, err = io.WriteString(w, "receipt-"+key)
	return err
}

// refund uses up the key of a charge that has not come, so that it takes nothing if it comes late.
func (p provider) refund(_ http.ResponseWriter, r *http.Request, charge shop.Charge) error {
	_, err := p.pool.Exec(r.Context(), `INSERT INTO charges VALUES ($1, $2, 0, true) ON CONFLICT (key) DO UPDATE SET refunded = true`,
		r.PathValue("key"), charge.Order)
	return err
}

func withCharge(handle func(http.ResponseWriter, *http.Request, shop.Charge) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var charge shop.Charge
		if err := json.NewDecoder(r.Body).Decode(&charge); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err := handle(w, r, charge); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}
