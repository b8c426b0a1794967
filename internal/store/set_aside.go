package store

import (
	"crypto/sha256"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/pg"
)

// SetAside stores a record that is not an event. Identical records share a row.
func SetAside(consumer, topic string, msg *message.Message, reason string) pg.Statement {
	headers := headerList(msg.Metadata)
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t %s", topic, msg.UUID, headers, msg.Payload == nil, msg.Payload))
	return pg.Exec(`
		INSERT INTO inorder.set_aside AS s (consumer, topic, reason, digest, uuid, headers, payload)
		VALUES ($1::text, $2::text, $3::text, $4::bytea, $5::bytea, $6::bytea[], $7::bytea)
		ON CONFLICT (digest, consumer) DO UPDATE SET times = s.times + 1, reason = excluded.reason`,
		consumer, topic, reason, digest[:], []byte(msg.UUID), headers, []byte(msg.Payload))
}
