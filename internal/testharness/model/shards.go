package model

import (
	"slices"

	"github.com/inorder/inorder/internal/store"
)

// Shard is a shard's stored position, and the relay that owns it or last did.
type Shard struct {
	store.Position
	Owner string
}

// Position is [store.Store.Positions] for one shard.
func (o *Outbox) Position(shard store.Shard) store.Position {
	position := o.Shards[shard].Position
	if position.Restored {
		position.Snapshot = o.Snapshot()
	}
	return position
}

// Renew is [store.Store.Renew], for a lease that lasts until [Outbox.Leave].
func (o *Outbox) Renew(relay string) (lease store.Lease) {
	rank, live := slices.BinarySearch(o.relays, relay)
	if !live {
		o.relays = slices.Insert(o.relays, rank, relay)
	}
	if lease.Quota = len(o.Shards) / len(o.relays); rank < len(o.Shards)%len(o.relays) {
		lease.Quota++
	}
	room := lease.Quota
	for i := range o.Shards {
		if o.Shards[i].Owner == relay {
			room--
		}
	}
	for i := range o.Shards {
		s := &o.Shards[i]
		if room > 0 && !slices.Contains(o.relays, s.Owner) {
			s.Owner = relay
			room--
		}
		if s.Owner == relay {
			lease.Shards = append(lease.Shards, s.Shard)
		}
	}
	return lease
}

// Release is [store.Store.Release].
func (o *Outbox) Release(relay string, shards []store.Shard) {
	for _, shard := range shards {
		if s := &o.Shards[shard]; s.Owner == relay {
			s.Owner = ""
		}
	}
}

// Leave ends a lease, as a clean stop does and as the clock does.
func (o *Outbox) Leave(relay string) {
	o.relays = slices.DeleteFunc(o.relays, func(live string) bool { return live == relay })
}

// Leased returns the relays whose leases have not ended.
func (o *Outbox) Leased() []string { return o.relays }
