package main

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/inorder/inorder/examples/saga-travel/travel"
	"github.com/inorder/inorder/internal/retry"
)

// The payment provider's test cards.
const (
	goodCard     = "good"
	declinedCard = "declined"
	silentCard   = "silent" // is charged, and no webhook comes
)

type charge struct {
	Trip               string
	Cents              int
	Declined, Refunded bool
}

// provider stands in for a payment provider. It is somebody else's, so it lives in the demo's own process and is never killed.
type provider struct {
	mu sync.Mutex
	// charges are by idempotency key, which is all that keeps a trip from being charged again.
	charges map[string]charge
}

// handler sends its webhooks to addrs, until ctx ends.
func (p *provider) handler(ctx context.Context, addrs []string) http.Handler {
	p.charges = map[string]charge{}
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /charges/{key}", func(_ http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		key, card := r.PathValue("key"), r.FormValue("card")
		if _, known := p.charges[key]; known {
			return
		}
		c := charge{Trip: r.FormValue("trip"), Declined: card == declinedCard}
		c.Cents, _ = strconv.Atoi(r.FormValue("cents")) // The audit notices a wrong amount.
		if p.charges[key] = c; card != silentCard {
			go announce(ctx, addrs, travel.Settlement{Trip: c.Trip, Key: key, Paid: !c.Declined})
		}
	})
	// A refund uses up the key of a charge that has not come, so that it takes nothing if it comes late.
	mux.HandleFunc("PUT /refunds/{key}", func(_ http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		c := p.charges[r.PathValue("key")]
		c.Refunded = true
		p.charges[r.PathValue("key")] = c
	})
	return mux
}

// announce tries each address in turn until the webhook has been taken twice. It may overtake the charge's own response.
func announce(ctx context.Context, addrs []string, settlement travel.Settlement) {
	body, _ := json.Marshal(settlement) // It has only plain fields.
	for tries, taken := 0, 0; taken < 2 && retry.Sleep(ctx, time.Duration(min(tries, 5))*20*time.Millisecond); tries++ {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addrs[tries%len(addrs)], bytes.NewReader(body))
		if err != nil {
			return
		}
		if response, err := http.DefaultClient.Do(request); err == nil {
			if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
				taken++
			}
		}
	}
}

func (p *provider) ledger() []charge {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.charges))
}
