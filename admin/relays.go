package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// Relay is a live replica.
type Relay struct {
	ID        string    `json:"id"`
	StartedAt time.Time `json:"started_at"`
	// Stalled means that its broker confirms nothing, or is of another cluster than the policy's.
	Stalled bool    `json:"stalled"`
	Shards  []int16 `json:"shards"`
	// Throttled means that its broker is making it wait, as a quota does.
	Throttled bool `json:"throttled"`
	// Archives means that it has an archive.
	Archives bool `json:"archives"`
	// Topics has the aggregate types that it sends to a topic of another name, as the policy says.
	Topics map[string]string `json:"topics"`
	// Troubles has the latest error of each kind of its work that is failing:
	// publishing, standby, cluster, move, sweep or reconciliation.
	Troubles map[string]string `json:"troubles"`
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
		for _, kind := range slices.Sorted(maps.Keys(relay.Troubles)) {
			trouble := NewFinding("relay_"+kind, "relay "+relay.ID+" "+cmp.Or(troubleWords[kind], "has trouble"),
				Advice{Words: "remove the cause; the relay keeps trying"})
			trouble.Error = relay.Troubles[kind]
			found = append(found, trouble)
		}
		if relay.Stalled && relay.Troubles["cluster"] == "" {
			found = append(found, NewFinding("relay_stalled", "the broker confirms nothing to relay "+relay.ID,
				a.run("read that relay's log, and with its settings run", "doctor")))
		}
	}
	return found
}

var troubleWords = map[string]string{
	"publishing":     "cannot read or record events",
	"standby":        "is waiting for the synchronous standby",
	"cluster":        "is connected to the wrong Kafka cluster, and sends nothing",
	"move":           "cannot move published events to compressed storage",
	"sweep":          "cannot archive or delete old events",
	"reply_sweep":    "cannot delete old replies to sagas",
	"reconciliation": "cannot reconcile its shards",
}
