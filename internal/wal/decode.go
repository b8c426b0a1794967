package wal

import (
	"encoding/binary"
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
	switch {
	case len(record.WALData) == 0:
		return change{}, errTruncated
	case pglogrepl.MessageType(record.WALData[0]) == pglogrepl.MessageTypeInsert:
		return d.insert(record.WALData[1:])
	}
	return change{}, d.note(record.WALData)
}

var errTruncated = errors.New("a replication message is cut short")

// note takes in what a message says of the inserts around it. The publication has no other changes.
func (d *decoder) note(data []byte) (err error) {
	defer func() {
		if recover() != nil { // pglogrepl reads past the end of a short message.
			err = errTruncated
		}
	}()
	switch pglogrepl.MessageType(data[0]) {
	case pglogrepl.MessageTypeRelation:
		var msg pglogrepl.RelationMessage
		if err = msg.Decode(data[1:]); err == nil && msg.RelationName == "events" {
			d.describe(&msg)
		}
	case pglogrepl.MessageTypeBegin:
		var msg pglogrepl.BeginMessage
		err = msg.Decode(data[1:])
		d.next.xid = msg.Xid
	case pglogrepl.MessageTypeCommit:
		var msg pglogrepl.CommitMessage
		err = msg.Decode(data[1:])
		d.received = max(d.received, store.LSN(msg.TransactionEndLSN))
	default:
	}
	return err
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

// insert reads the relation's id, "N", the number of values, and then each. pglogrepl
// would copy every value, into as much memory as its length claims.
func (d *decoder) insert(data []byte) (change, error) {
	const headerBytes = 4 + 1 + 2
	if len(data) < headerBytes {
		return change{}, errTruncated
	}
	if d.columns == nil || binary.BigEndian.Uint32(data) != d.relation {
		return change{}, nil
	}
	if n := int(binary.BigEndian.Uint16(data[5:])); data[4] != 'N' || n != len(d.columns) {
		return change{}, fmt.Errorf("a streamed event has %d values for %d columns", n, len(d.columns))
	}
	d.row, data = store.Row{}, data[headerBytes:]
	for i, c := range d.columns {
		var err error
		if data, err = c.scan(data); err != nil {
			return change{}, fmt.Errorf("column %d of a streamed event: %w", i+1, err)
		}
	}
	d.next.row, d.next.after = new(d.row), d.received
	return d.next, nil
}

// scan reads a value's kind and, unless that is null, its length and its bytes. It returns what follows.
func (c column) scan(data []byte) (rest []byte, err error) {
	if len(data) > 0 && data[0] == pglogrepl.TupleDataTypeNull {
		return data[1:], nil
	}
	if len(data) < 5 || int64(binary.BigEndian.Uint32(data[1:])) > int64(len(data)-5) {
		return nil, errTruncated
	}
	end := 5 + int(binary.BigEndian.Uint32(data[1:]))
	switch {
	case c.target == nil:
	case data[0] != pglogrepl.TupleDataTypeBinary:
		err = fmt.Errorf("its value is of kind %q, not binary", data[0])
	default:
		err = c.plan.Scan(data[5:end], c.target)
	}
	return data[end:], err
}
