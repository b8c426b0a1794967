package outbox_test

import (
	"context"
	"maps"
	"testing"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/outbox"
)

func TestAppendCarriesTheTraceUnlessThatWouldChangeWhatTheUserAsked(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	box := outbox.Outbox{Schema: db.Schema, MaxEventBytes: 2000}
	traced := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{15: 1}, SpanID: trace.SpanID{7: 2}, TraceFlags: trace.FlagsSampled,
	}))
	const parent = "00-00000000000000000000000000000001-0000000000000002-01"
	type headers = map[string]string
	for name, c := range map[string]struct {
		ctx         context.Context
		bytes       int
		given, want headers
	}{
		"no span":           {ctx: t.Context()},
		"a span":            {ctx: traced, want: headers{"traceparent": parent}},
		"other headers":     {ctx: traced, given: headers{"a": "b"}, want: headers{"a": "b", "traceparent": parent}},
		"the user's own":    {ctx: traced, given: headers{"TraceParent": "x"}, want: headers{"TraceParent": "x"}},
		"at the size limit": {ctx: traced, bytes: 2000},
	} {
		event := outbox.Event{
			Aggregate: outbox.Aggregate{Type: "order", ID: name}, Type: "E", Payload: make([]byte, c.bytes), Headers: maps.Clone(c.given),
		}
		var one, all headers
		err := pgx.BeginFunc(c.ctx, db.Pool, func(tx pgx.Tx) error {
			if _, err := box.Append(c.ctx, tx, event); err != nil {
				return err
			}
			if _, err := box.AppendAll(c.ctx, tx, event); err != nil {
				return err
			}
			return tx.QueryRow(c.ctx, `SELECT a.headers, b.headers FROM events a JOIN events b USING (aggregate_id)
				WHERE aggregate_id = $1 AND a.version = 1 AND b.version = 2`, name).Scan(&one, &all)
		})
		if err != nil || !maps.Equal(one, c.want) || !maps.Equal(all, c.want) || !maps.Equal(event.Headers, c.given) {
			t.Errorf("%s: stored %v and %v, want %v; the caller has %v; error %v", name, one, all, c.want, event.Headers, err)
		}
	}
}
