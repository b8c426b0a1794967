package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/inorder/inorder/internal/retry"
)

const (
	// refreshGap is the least time between refreshes.
	refreshGap = 50 * time.Millisecond
	// troubledRefresh is the most, while a topic, a leader or a broker is missing.
	troubledRefresh = 500 * time.Millisecond
	// forgetAfter is how long an unused topic is kept fresh.
	forgetAfter = 5 * time.Minute
	// regrowAfter is how often a lowered batch size is doubled, in case the
	// topic's limit was raised.
	regrowAfter = time.Minute
)

// keepFresh refreshes metadata until the router is closed.
func (r *router) keepFresh() {
	dir := directory{Config: r.Config}
	defer func() { dir.conn.close() }()
	for open := true; open; open = retry.Sleep(r.ctx, refreshGap) {
		select {
		case <-r.stale:
		case <-time.After(r.refreshInterval()):
		case <-r.ctx.Done():
		}
		if names := r.topicsInUse(); len(names) > 0 && r.ctx.Err() == nil {
			metadata, err := dir.lookup(r.ctx, names)
			r.route(r.update(metadata, err))
		}
	}
	r.mu.Lock()
	waiting := r.waiting
	r.waiting = nil
	r.mu.Unlock()
	finishAll(waiting, ErrClosed)
}

func (r *router) refreshInterval() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	usual := r.Sarama.Metadata.RefreshFrequency
	for _, t := range r.topics {
		if t.misses > 0 || slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.lane == nil || !p.lane.healthy() }) {
			return min(troubledRefresh, usual)
		}
	}
	return usual
}

func (r *router) topicsInUse() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.waiting {
		r.topic(p.Topic).lastUsed = time.Now()
	}
	for name, t := range r.topics {
		if time.Since(t.lastUsed) > forgetAfter {
			delete(r.topics, name)
		} else if checkTopic(name) == nil {
			names = append(names, name)
		}
	}
	return names
}

// update takes in a refresh, and returns the parcels that are to be routed again.
func (r *router) update(metadata *sarama.MetadataResponse, failure error) []*parcel {
	r.mu.Lock()
	defer r.mu.Unlock()
	loose := r.waiting
	r.waiting = nil
	if failure != nil {
		for name, t := range r.topics {
			if len(t.partitions) == 0 && checkTopic(name) == nil { // Known leaders may well still answer.
				t.err = failure
				t.misses++
			}
		}
		return loose
	}

	addrs := map[int32]string{}
	for _, broker := range metadata.Brokers {
		addrs[broker.ID()] = broker.Addr()
	}
	for id, l := range r.lanes {
		if addrs[id] != l.addr {
			l.stop()
			delete(r.lanes, id)
		}
	}
	for _, found := range metadata.Topics {
		if t := r.topics[found.Name]; t != nil {
			loose = append(loose, r.updateTopic(t, found, addrs)...)
		}
	}
	return loose
}

func (r *router) updateTopic(t *topic, found *sarama.TopicMetadata, addrs map[int32]string) (loose []*parcel) {
	old := t.partitions
	t.partitions = make([]*partition, len(found.Partitions))
	for i := range t.partitions {
		t.partitions[i] = &partition{topic: t, id: int32(i)} //nolint:gosec // Kafka counts them in 32 bits.
	}
	unreplicated := false
	for _, p := range found.Partitions {
		if addr, alive := addrs[p.Leader]; alive && p.ID >= 0 && int(p.ID) < len(t.partitions) {
			t.partitions[p.ID].lane = r.laneTo(p.Leader, addr)
		}
		unreplicated = unreplicated || len(p.Replicas) == 1
	}
	for i, p := range old {
		if i < len(t.partitions) && t.partitions[i].lane == p.lane {
			t.partitions[i] = p
		} else if p.lane != nil {
			loose = append(loose, p.lane.withdraw(p)...)
		}
	}
	if t.batchBytes < maxBatchBytes && time.Since(t.resizedAt) > regrowAfter {
		t.batchBytes, t.resizedAt = min(2*t.batchBytes, maxBatchBytes), time.Now()
	}

	if len(t.partitions) > 0 {
		t.err, t.misses = nil, 0
		if len(old) == 0 && unreplicated && len(addrs) > 1 {
			r.Logger.Warn("Kafka topic has one replica, so losing a broker loses events", "topic", t.name)
		}
	} else if t.misses++; t.misses > maxRetries || t.err != nil { // A broker that is creating it needs a moment.
		t.err = fmt.Errorf("kafka: topic %s: %w", t.name, markNoTopic(found.Err))
	}
	return loose
}
