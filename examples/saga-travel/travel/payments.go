package travel

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/inorder/inorder/saga"
)

// Payments is a client of a payment provider that accepts a charge at once, and says by webhook what became of it.
type Payments struct{ URL string }

// Settlement is the body of that webhook.
type Settlement struct {
	Trip string
	// Key is the charge's idempotency key.
	Key  string
	Paid bool
}

// Charge asks for the trip's price, under a key that is the same on every retry.
func (p Payments) Charge(ctx context.Context, attempt saga.Attempt, t Trip) (struct{}, error) {
	query := url.Values{"trip": {attempt.SagaID}, "card": {t.Card}, "cents": {strconv.Itoa(t.Cents)}}
	return struct{}{}, p.put(ctx, "/charges/"+attempt.Key+"?"+query.Encode())
}

// Refund gives back a charge, or voids one that is not yet settled or never arrived.
func (p Payments) Refund(ctx context.Context, attempt saga.Attempt, _ Trip) error {
	return p.put(ctx, "/refunds/"+attempt.Undoes)
}

func (p Payments) put(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, p.URL+path, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the payment provider answered %s", response.Status)
	}
	return nil
}
