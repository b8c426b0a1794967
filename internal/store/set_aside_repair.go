package store

import (
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// ListedRecord is a set-aside record as an operator sees it.
type ListedRecord struct {
	ID       int64
	Consumer string
	Topic    string
	Message  *message.Message
	Reason   string
	Times    int64
	Since    time.Time
}

const (
	recordFacts   = `id, consumer, topic, reason, times, since`
	recordColumns = recordFacts + `, uuid, headers, payload`
)

func eachRecord(use func(ListedRecord)) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var r ListedRecord
		var uuid, payload []byte
		var headers [][]byte
		err := rows.Scan(&r.ID, &r.Consumer, &r.Topic, &r.Reason, &r.Times, &r.Since, &uuid, &headers, &payload)
		r.Message = message.NewMessage(string(uuid), payload)
		maps.Copy(r.Message.Metadata, headerMap(headers))
		use(r)
		return err
	}
}

func selectRecords(columns, consumer string, afterID int64, most int) pg.Statement {
	s := pg.Exec(`SELECT `+columns+` FROM inorder.set_aside WHERE id > $1::bigint`, afterID)
	matching(&s, "consumer", consumer)
	return limited(s, "id", most)
}

// RecordPage selects a consumer's set-aside records, or everyone's for "", oldest first.
func RecordPage(consumer string, afterID int64, most int, use func(ListedRecord)) pg.Statement {
	return selectRecords(recordColumns, consumer, afterID, most).Each(eachRecord(use))
}

// RecordFacts is [RecordPage] without the records' contents.
func RecordFacts(consumer string, most int) pg.Statement {
	return selectRecords(recordFacts, consumer, 0, most)
}

// DiscardRecord deletes a set-aside record, and passes it to use.
func DiscardRecord(id int64, use func(ListedRecord)) pg.Statement {
	return pg.Exec(`DELETE FROM inorder.set_aside WHERE id = $1::bigint RETURNING `+recordColumns, id).Each(eachRecord(use))
}
