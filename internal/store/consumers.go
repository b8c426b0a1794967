package store

import (
	"hash/fnv"

	"github.com/inorder/inorder/internal/pg"
)

// consumerLock is the key of the advisory lock that a consumer's transactions share.
func consumerLock(schema pg.Schema, consumer string) int64 {
	key := fnv.New64a()
	_, _ = key.Write([]byte(schema.Name() + "\x00" + consumer)) // A hash takes any write.
	return int64(key.Sum64() >> 1)
}

// LockConsumer waits for a consumer's open transactions, and holds up new ones
// until this one ends. Later statements see all that they left.
func LockConsumer(schema pg.Schema, consumer string) pg.Statement {
	return pg.Exec(`SELECT pg_advisory_xact_lock($1::bigint)`, consumerLock(schema, consumer))
}
