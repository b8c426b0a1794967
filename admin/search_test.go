package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga"
)

// found returns the matches as "id: kinds". The best, if there is one, has a star.
func (f *fixture) found(text string) (matches []string) {
	f.Helper()
	results := must(f.Search(f.Context(), text))
	for _, m := range results.Matches {
		line := m.ID + ": " + m.Kinds()
		if best, ok := results.Best(); ok && best == m.Subject {
			line = "*" + line
		}
		matches = append(matches, line)
	}
	return matches
}

func TestSearchFindsWhatPeoplePaste(t *testing.T) {
	f := setUp(t)
	const uuid = "0d9c7c1e-3f0b-4a55-8f0e-6a1b2c3d4e5f"
	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES
		('order', 'order-1042', 2), ('order', 'order-10421', 2), ('order', '7', 2), ('invoice', '7', 2), ('order', $1, 2),
		('order', ' spaced ', 2), ('order', 'spaced', 2), ('order', '100%_off', 2)`, uuid)
	f.exec(`INSERT INTO consumer_cursors (consumer, aggregate_type, aggregate_id, next_version, latest_at, last_id)
		VALUES ('billing', 'parcel', 'PX99', 2, now(), ''), ('mailer', 'parcel', 'PX99', 2, now(), '')`)
	f.append("unrelayed-55", 1)
	checkout := saga.Define("checkout.v1", saga.Local[int]{Name: "pay", Do: func(context.Context, *saga.Tx, *int) error { return nil }})
	equal(f, "start", nil, pgx.BeginFunc(t.Context(), f.db.Pool, func(tx pgx.Tx) error {
		_, err := checkout.Start(t.Context(), tx, f.Sagas(), "order-1042", 0, saga.Labels{"customer": "ada", "basket": "7"})
		return err
	}))

	both := []string{"*order-1042: saga, order"}
	for text, want := range map[string][]string{
		"order-1042":              both,
		" order-1042\r\n":         both,
		`"order-1042",`:           both,
		"“order-1042”\u200b":      both,
		"ORDER-1042":              both,
		"1042":                    {"*order-1042: saga, order", "order-10421: order"},
		"#1042":                   {"*order-1042: saga, order", "order-10421: order"},
		"der-104":                 {"order-1042: saga, order", "order-10421: order"},
		"saga order-1042":         {"*order-1042: saga"},
		"7":                       {"*7: invoice, order", "order-1042: saga with basket=7"},
		"invoice 7":               {"*7: invoice"},
		"Order/7":                 {"*7: order"},
		"parcel 7":                nil,
		strings.ToUpper(uuid):     {"*" + uuid + ": order"},
		"0d9c7c1e":                {"*" + uuid + ": order"},
		"6A1B2C":                  {"*" + uuid + ": order"},
		"ada":                     {"*order-1042: saga with customer=ada"},
		`customer = "ada"`:        {"*order-1042: saga with customer=ada"},
		"basket=ada":              nil,
		" spaced ":                {"* spaced : order", "spaced: order"},
		"px99":                    {"*PX99: parcel"},
		"99":                      {"*PX99: parcel"},
		"unrelayed-55":            {"*unrelayed-55: order"},
		"relayed":                 {"*unrelayed-55: order"},
		"%":                       {"*100%_off: order"},
		`'; DROP TABLE cursors\\`: nil,
	} {
		equal(f, fmt.Sprintf("matches of %q", text), want, f.found(text))
	}
	for _, text := range []string{"", " \t", "a\x00", "\xff", strings.Repeat("x", 2049)} {
		if _, err := f.Search(t.Context(), text); !errors.Is(err, admin.ErrBadSearch) {
			t.Errorf("a search for %.20q: %v, want ErrBadSearch", text, err)
		}
	}
}

func TestSearchAmongTooManyIDsSaysSoAndStillFindsByKey(t *testing.T) {
	f := setUp(t)
	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version)
		SELECT 'order', 'order-' || i, 2 FROM generate_series(1000000, 1000010 + $1::integer) i`, store.ScannedRows)
	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ('order', 'ORD_x7', 2), ('order', 'basket-123-abc', 2)`)

	// These are the lowest ids, which a look inside ids does not reach.
	equal(f, "by id", []string{"*order-1000000: order"}, f.found("order-1000000"))
	equal(f, "without its prefix", []string{"*order-1000000: order"}, f.found("1000000"))
	equal(f, "without another prefix", []string{"*ORD_x7: order"}, f.found("x7"))
	equal(f, "by its beginning", []string{"*basket-123-abc: order"}, f.found("basket-1"))
	equal(f, "by its middle", admin.Results{Matches: []admin.Match{}, Partial: true}, must(f.Search(t.Context(), "123-a")))

	many := must(f.Search(t.Context(), "der"))
	_, best := many.Best()
	equal(f, "matches, more, and a best one", []any{20, true, false}, []any{len(many.Matches), many.More, best})
}
