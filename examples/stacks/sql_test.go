package stacks_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestAppendingFromATrigger(t *testing.T) {
	t.Parallel()
	db := newShop(t)
	for _, statement := range []string{
		documented(t, db.Schema, "order_changed"),
		`INSERT INTO orders VALUES ('a\b', 1), ('c', 2)`,
		`BEGIN; UPDATE orders SET cents = 99; ROLLBACK`,
		`UPDATE orders SET cents = cents * 10`,
	} {
		must(db.Pool.Exec(t.Context(), statement))(t)
	}
	got := map[string][]string{}
	for _, e := range published(t, db) {
		got[e.Aggregate.ID] = append(got[e.Aggregate.ID], fmt.Sprintf("%d %s %s", e.Version, e.Type, e.Payload))
	}
	equal(t, "events", got, map[string][]string{
		`a\b`: {`1 OrderPlaced {"id":"a\\b","cents":1}`, `2 OrderChanged {"id":"a\\b","cents":10}`},
		"c":   {`1 OrderPlaced {"id":"c","cents":2}`, `2 OrderChanged {"id":"c","cents":20}`},
	})
}

func TestAppendingFromPsql(t *testing.T) {
	t.Parallel()
	db, payload := newShop(t), `{"note": "it's é \u0000 \\x41"}`
	script := "SET client_encoding = utf8; SET search_path = " + db.AppSchema + ";\n" + documented(t, db.Schema, ":'payload'")
	url, _, _ := strings.Cut(db.URL, "search_path=") // psql knows no such parameter.
	version := output(t, script, "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-v", "id=order-1", "-v", "payload="+payload, url)
	equal(t, "psql's output", version, "1\n")

	var got []string
	for _, e := range published(t, db) {
		got = append(got, e.Aggregate.String(), e.Type, string(e.Payload), e.Headers["by"])
	}
	equal(t, "the event", got, []string{"order/order-1", "OrderPlaced", payload, "psql"})
}
