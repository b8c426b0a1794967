package store

import (
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
)

// ParkedEventColumns are the event in the parked row p, as [ScanParkedEvent] reads them.
const ParkedEventColumns = `p.aggregate_type, p.aggregate_id, p.version, p.id, p.event_type,
	p.created_at, p.previous_id, p.headers, p.payload`

// InStream picks the rows of consumer $1 for the aggregate of type $2 and id $3.
const InStream = `consumer = $1::text AND aggregate_type = $2::text AND aggregate_id = $3::text`

// ScanParkedEvent scans [ParkedEventColumns] into e, and the columns after them into more.
func ScanParkedEvent(row pgx.Row, e *outbox.Event, more ...any) error {
	var headers [][]byte
	err := row.Scan(append([]any{&e.Aggregate.Type, &e.Aggregate.ID, &e.Version, &e.ID, &e.Type,
		&e.CreatedAt, &e.PreviousID, &headers, &e.Payload}, more...)...)
	e.Headers, e.CreatedAt = HeaderMap(headers), e.CreatedAt.UTC()
	return err
}

// HeaderList returns headers as they are stored: names and values in turn, sorted by name.
func HeaderList(headers map[string]string) [][]byte {
	list := make([][]byte, 0, 2*len(headers))
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		list = append(list, []byte(name), []byte(headers[name]))
	}
	return list
}

// HeaderMap undoes [HeaderList].
func HeaderMap(list [][]byte) map[string]string {
	if len(list) == 0 {
		return nil
	}
	headers := make(map[string]string, len(list)/2)
	for pair := range slices.Chunk(list, 2) {
		headers[string(pair[0])] = string(pair[1])
	}
	return headers
}
