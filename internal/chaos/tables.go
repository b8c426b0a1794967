package main

import (
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
)

//go:embed schema.sql
var schemaSQL string

func createTables(ctx context.Context, pool *pgxpool.Pool) error {
	if err := migrations.Up(ctx, pool, ""); err != nil {
		return err
	}
	_, err := pool.Exec(ctx, schemaSQL)
	return err
}

// The columns that the ledger and the effects share, and the parameters that arraysOf fills.
const (
	eventColumns = `aggregate_type, aggregate_id, version, id, event_type, payload`
	eventArrays  = `$1::text[], $2::text[], $3::bigint[], $4::text[], $5::text[], $6::bytea[]`
)

func arraysOf(events []outbox.Event) []any {
	var types, aggregates, ids, eventTypes []string
	var versions []int64
	var payloads [][]byte
	for _, e := range events {
		types, aggregates = append(types, e.Aggregate.Type), append(aggregates, e.Aggregate.ID)
		versions, ids = append(versions, e.Version), append(ids, e.ID)
		eventTypes, payloads = append(eventTypes, e.Type), append(payloads, e.Payload)
	}
	return []any{types, aggregates, versions, ids, eventTypes, payloads}
}

func fieldsOf(e *outbox.Event) []any {
	return []any{&e.Aggregate.Type, &e.Aggregate.ID, &e.Version, &e.ID, &e.Type, &e.Payload}
}
