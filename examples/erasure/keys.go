// Package erasure encrypts each customer's events with a key of their own. Deleting
// the key then erases the copies that cannot be edited: Kafka's, and those in backups.
package erasure

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Table holds the keys. A forgotten subject keeps a row with no key, so that a
// lost row, or the wrong database, is an error and does not pass for an erasure.
const Table = `CREATE TABLE subject_keys (subject text PRIMARY KEY, key bytea)`

// ErrForgotten means that the subject's key has been deleted.
var ErrForgotten = errors.New("the subject has been forgotten")

// Keys has a key for each subject.
type Keys struct {
	// Pool is not the service's: keys are read while its transactions are open. Best is
	// another database, whose backups expire sooner.
	Pool *pgxpool.Pool
}

// Forget deletes a subject's key. Nothing can be read or written for it afterwards.
func (k Keys) Forget(ctx context.Context, subject string) error {
	forgotten, err := k.Pool.Exec(ctx, `UPDATE subject_keys SET key = NULL WHERE subject = $1`, subject)
	if err == nil && forgotten.RowsAffected() == 0 {
		return fmt.Errorf("subject %q has never had a key", subject)
	}
	return err
}

// create commits at once, so that no event is ever published before its key is stored.
func (k Keys) create(ctx context.Context, subject string) error {
	key := make([]byte, 32)
	rand.Read(key)
	_, err := k.Pool.Exec(ctx, `INSERT INTO subject_keys VALUES ($1, $2) ON CONFLICT DO NOTHING`, subject, key)
	return err
}

func (k Keys) cipher(ctx context.Context, subject string) (cipher.AEAD, error) {
	var key []byte
	if err := k.Pool.QueryRow(ctx, `SELECT key FROM subject_keys WHERE subject = $1`, subject).Scan(&key); err != nil {
		return nil, fmt.Errorf("read the key of %q: %w", subject, err)
	}
	if key == nil {
		return nil, fmt.Errorf("%w: %q", ErrForgotten, subject)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
