package wal

import (
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/inorder/inorder/internal/store"
)

// change is an inserted event.
type change struct {
	row   *store.Row
	shard store.Shard
	xid   uint32
	// after is how far the WAL had been received when the event came.
	after store.LSN
}

// decoder turns pgoutput's messages into changes.
type decoder struct {
	types    *pgtype.Map
	relation uint32
	columns  []column
	// next is what the columns are scanned into.
	next     change
	row      store.Row
	received store.LSN
}

// column is where a column of the events table goes; a nil target means nowhere.
type column struct {
	plan   pgtype.ScanPlan
	target any
}

func newDecoder() *decoder { return &decoder{types: pgtype.NewMap()} }

// decode takes one message. The change has no row unless that was an insert.
func (d *decoder) decode(data []byte) (change, error) {
	if len(data) == 0 {
		return change{}, errors.New("empty replication message")
	}
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		d.received = max(d.received, store.LSN(keepalive.ServerWALEnd))
		return change{}, err
	}
	record, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return change{}, err
	}
	msg, err := pglogrepl.Parse(record.WALData)
	switch msg := msg.(type) {
	case *pglogrepl.RelationMessage:
		if msg.RelationName == "events" {
			d.describe(msg)
		}
	case *pglogrepl.BeginMessage:
		d.next.xid = msg.Xid
	case *pglogrepl.CommitMessage:
		d.received = max(d.received, store.LSN(msg.TransactionEndLSN))
	case *pglogrepl.InsertMessage:
		if msg.RelationID == d.relation {
			return d.insert(msg.Tuple.Columns)
		}
	}
	return change{}, err
}

func (d *decoder) describe(relation *pglogrepl.RelationMessage) {
	row := &d.row
	targets := map[string]any{
		"shard": &d.next.shard, "size": &row.Size, "skipped": &row.Skipped,
		"aggregate_type": &row.Aggregate.Type, "aggregate_id": &row.Aggregate.ID, "version": &row.Version, "id": &row.ID,
		"event_type": &row.Type, "created_at": &row.CreatedAt, "headers": &row.Headers, "payload": &row.Payload,
	}
	d.relation, d.columns = relation.RelationID, make([]column, len(relation.Columns))
	for i, c := range relation.Columns {
		if target := targets[c.Name]; target != nil {
			d.columns[i] = column{d.types.PlanScan(c.DataType, pgtype.BinaryFormatCode, target), target}
		}
	}
}

func (d *decoder) insert(values []*pglogrepl.TupleDataColumn) (change, error) {
	d.row = store.Row{}
	for i, c := range d.columns {
		if c.target == nil || values[i].DataType == pglogrepl.TupleDataTypeNull {
			continue
		}
		if err := c.plan.Scan(values[i].Data, c.target); err != nil {
			return change{}, fmt.Errorf("column %d of a streamed event: %w", i+1, err)
		}
	}
	d.next.row, d.next.after = new(d.row), d.received
	return d.next, nil
}
