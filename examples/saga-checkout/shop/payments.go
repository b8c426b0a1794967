package shop

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/inorder/inorder/saga"
)

// Payments is a client of the payment provider's HTTP API.
type Payments struct {
	URL string
}

// Charge is the body of a request to the payment provider.
type Charge struct {
	Order string `json:"order"`
	Card  string `json:"card"`
	Cents int    `json:"cents"`
}

// Charge takes the order's money and returns a receipt. The attempt's key is the same on every retry and after any
// crash, so the provider charges once.
func (p Payments) Charge(ctx context.Context, attempt saga.Attempt, order Order) (receipt string, err error) {
	return p.post(ctx, "/charges", attempt.Key, order)
}

// Refund gives back what Charge took, if it took anything. It names the charge by its key, since after a timeout
// there is no receipt.
func (p Payments) Refund(ctx context.Context, attempt saga.Attempt, order Order) error {
	_, err := p.post(ctx, "/charges/"+attempt.Undoes+"/refund", attempt.Key, order)
	return err
}

func (p Payments) post(ctx context.Context, path, key string, order Order) (string, error) {
	body, err := json.Marshal(Charge{Order: order.ID, Card: order.Card, Cents: order.Cents()})
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()

	switch response.StatusCode {
	case http.StatusOK:
		answer, err := io.ReadAll(io.LimitReader(response.Body, 1024))
		return string(answer), err
	case http.StatusPaymentRequired:
		return "", saga.Refuse("card declined") // A definite no. Any other error is retried.
	default:
		return "", fmt.Errorf("the payment provider answered %s", response.Status)
	}
}
