package admin

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// Relay is a live replica.
type Relay struct {
	ID        string    `json:"id"`
	StartedAt time.Time `json:"started_at"`
	// Stalled means that its broker confirms nothing.
	Stalled bool    `json:"stalled"`
	Shards  []int16 `json:"shards"`
	// Topics is its mapping of aggregate types to topics.
	Topics map[string]string `json:"topics"`
}

// Relays returns the live replicas.
func (a *Admin) Relays(ctx context.Context) ([]Relay, error) {
	return list[Relay](ctx, a, store.LiveRelays())
}

func (a *Admin) noRelay() Finding {
	return NewFinding("no_relay", "no relay is alive, so nothing is published", a.run("", "relay"))
}

func (a *Admin) checkRelays(relays []Relay) []Finding {
	found := []Finding{}
	if len(relays) == 0 {
		found = append(found, a.noRelay())
	}
	for _, relay := range relays {
		if relay.Stalled {
			found = append(found, NewFinding("relay_stalled", "the broker confirms nothing to relay "+relay.ID,
				a.run("read that relay's log, and with its settings run", "doctor")))
		}
	}
	return append(found, a.checkMappings(relays)...)
}
