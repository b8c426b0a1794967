package wal

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/inorder/inorder/internal/testharness/fuzztest"
)

var be = binary.BigEndian

// streamed puts a message of pgoutput in the replication protocol's envelope.
func streamed(message []byte) []byte { return slices.Concat([]byte("w"), make([]byte, 24), message) }

func relationMessage() []byte {
	message := []byte("R\x00\x00\x00\x07inorder\x00events\x00d\x00\x05")
	for i, name := range []string{"aggregate_id", "unread", "version", "headers", "payload"} {
		oid := []uint32{pgtype.TextOID, pgtype.TextOID, pgtype.Int8OID, pgtype.JSONBOID, pgtype.ByteaOID}[i]
		message = be.AppendUint32(be.AppendUint32(append(message, "\x00"+name+"\x00"...), oid), 0)
	}
	return streamed(message)
}

// insertMessage writes nil as NULL.
func insertMessage(values ...[]byte) []byte {
	message := be.AppendUint16([]byte("I\x00\x00\x00\x07N"), uint16(len(values)))
	for _, value := range values {
		if value == nil {
			message = append(message, 'n')
		} else {
			message = append(be.AppendUint32(append(message, 'b'), uint32(len(value))), value...)
		}
	}
	return streamed(message)
}

func FuzzDecodeAnyMessages(f *testing.F) {
	relation, insert := relationMessage(), insertMessage([]byte("42"), nil, make([]byte, 8), []byte("\x01{\"a\":\"b\"}"), []byte("{}"))
	for _, message := range [][]byte{
		insert, nil, streamed(nil), insertMessage([]byte("too few")), relation[:len(relation)-3],
		streamed([]byte("I\x00\x00\x00\x07N\x00\x05b\x7f\xff\xff\xff")), streamed([]byte("U\x00\x00\x00\x07N\x00\x01b\x7f\xff\xff\xff")),
		streamed(append([]byte("B"), make([]byte, 20)...)), streamed(append([]byte("C"), bytes.Repeat([]byte{1}, 25)...)),
		append([]byte("k"), bytes.Repeat([]byte{2}, 17)...),
	} {
		f.Add(relation, message)
		f.Add(message, insert)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := newDecoder()
		for _, message := range [][]byte{first, second} {
			before := d.received
			fuzztest.Bounded(t, len(message), func() {
				if c, err := d.decode(message); c.row != nil && (err != nil || d.columns == nil) {
					t.Fatalf("a row came with error %v, and %d known columns", err, len(d.columns))
				}
			})
			if d.received < before {
				t.Fatalf("the position went back from %d to %d", before, d.received)
			}
		}
	})
}

func FuzzAnInsertIsReadWholeOrRefused(f *testing.F) {
	f.Add("42", int64(3), []byte("{}"), uint(0))
	f.Add("", int64(-1), []byte{}, uint(45))
	f.Fuzz(func(t *testing.T, id string, version int64, payload []byte, cut uint) {
		d := newDecoder()
		if _, err := d.decode(relationMessage()); err != nil {
			t.Fatal(err)
		}
		message := insertMessage([]byte(id), []byte("x"), be.AppendUint64(nil, uint64(version)), nil, payload)
		if _, err := d.decode(message[:cut%uint(len(message))]); err == nil {
			t.Fatal("part of an insert was taken")
		}
		c, err := d.decode(message)
		clear(message) // The connection reuses its buffer.
		if err != nil || c.row.Aggregate.ID != id || c.row.Version != version || !bytes.Equal(c.row.Payload, payload) || c.row.Headers != nil {
			t.Fatalf("read %+v, %v", c.row, err)
		}
	})
}
