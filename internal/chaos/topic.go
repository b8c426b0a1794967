package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/kafkarecord"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// createTopics has brokers stamp records as they append them. They share one clock, so the stamps order an
// aggregate's records even when added partitions have spread them over several.
func createTopics(ctx context.Context, cluster *testharness.Cluster) (err error) {
	for _, topic := range topics {
		configs := map[string]string{"message.timestamp.type": "LogAppendTime"}
		err = errors.Join(err, cluster.CreateTopic(ctx, topic, firstPartitions, configs))
	}
	return err
}

// An arrival is a record in a topic.
type arrival struct {
	event     outbox.Event
	partition int32
	millis    int64
}

// arrivals holds each aggregate's records, with each partition's in order.
type arrivals map[outbox.Aggregate][]arrival

// A recorder copies the topics for the audit, so that their records can be deleted.
type recorder struct {
	mu       sync.Mutex
	arrivals arrivals
	next     kadm.Offsets
}

func (rec *recorder) readAll(ctx context.Context, cluster *testharness.Cluster) error {
	for _, topic := range topics {
		if _, err := rec.read(ctx, cluster, topic); err != nil {
			return err
		}
	}
	return nil
}

// read copies a topic's new records, and returns the offsets below which it has all.
func (rec *recorder) read(ctx context.Context, cluster *testharness.Cluster, topic string) (kadm.Offsets, error) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if rec.arrivals == nil {
		rec.arrivals = arrivals{}
	}
	var malformed error
	err := cluster.ReadTopic(ctx, topic, func(r *kgo.Record) {
		if next, _ := rec.next.Lookup(topic, r.Partition); r.Offset < next.At {
			return
		}
		event, err := decode(r)
		if err != nil {
			malformed = fmt.Errorf("partition %d, offset %d: %w", r.Partition, r.Offset, err)
		}
		if malformed == nil {
			rec.arrivals[event.Aggregate] = append(rec.arrivals[event.Aggregate], arrival{event, r.Partition, r.Timestamp.UnixMilli()})
			rec.next.AddOffset(topic, r.Partition, r.Offset+1, -1)
		}
	})
	if err := errors.Join(err, malformed); err != nil {
		return nil, fmt.Errorf("read topic %s: %w", topic, err)
	}
	return kadm.Offsets{topic: maps.Clone(rec.next[topic])}, nil
}

func decode(r *kgo.Record) (outbox.Event, error) {
	event, err := outbox.FromMessage(kafkarecord.Message(r))
	if err == nil && event.Aggregate != (outbox.Aggregate{Type: r.Topic, ID: string(r.Key)}) {
		err = fmt.Errorf("an event of %s has the key %q", event.Aggregate, r.Key)
	}
	return event, err
}

// merge puts one aggregate's records in the order of their arrival. Within a partition that is always the order
// of offsets. Between partitions it is the order of time, and within one millisecond that of versions.
func merge(records []arrival) []outbox.Event {
	type key struct{ millis, version int64 }
	keys, order := make([]key, len(records)), make([]int, len(records))
	highest := map[int32]key{} // Keys never fall within a partition, so a stable sort keeps its order.
	for i, r := range records {
		k := highest[r.partition]
		k = key{max(k.millis, r.millis), max(k.version, r.event.Version)}
		highest[r.partition], keys[i], order[i] = k, k, i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(keys[a].millis, keys[b].millis), cmp.Compare(keys[a].version, keys[b].version))
	})
	events := make([]outbox.Event, len(records))
	for i, from := range order {
		events[i] = records[from].event
	}
	return events
}
