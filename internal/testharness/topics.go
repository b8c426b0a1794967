package testharness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// Topic creates a topic with a unique name, and returns the name. configs may be nil.
func (c *Cluster) Topic(t TB, partitions int, configs map[string]string) string {
	t.Helper()
	topic := "topic-" + strings.ToLower(rand.Text()[:12])
	must(t, "create "+topic, Patience, func(ctx context.Context) error {
		return c.CreateTopic(ctx, topic, partitions, configs)
	})
	return topic
}

// Grow is GrowTopic for tests.
func (c *Cluster) Grow(t TB, topic string, partitions int) {
	t.Helper()
	must(t, "grow "+topic, Patience, func(ctx context.Context) error { return c.GrowTopic(ctx, topic, partitions) })
}

// Records returns all that a topic holds now, each partition's records in order.
func (c *Cluster) Records(t TB, topic string) (records []*kgo.Record) {
	t.Helper()
	must(t, "read "+topic, Patience, func(ctx context.Context) error {
		return c.ReadTopic(ctx, topic, func(r *kgo.Record) { records = append(records, r) })
	})
	return records
}

// CreateTopic creates a topic with the cluster's default replication, and waits until each partition is served.
func (c *Cluster) CreateTopic(ctx context.Context, topic string, partitions int, configs map[string]string) error {
	pointers := make(map[string]*string, len(configs))
	for name, value := range configs {
		pointers[name] = &value
	}
	return c.admin(func(admin *kadm.Client) error {
		if _, err := admin.CreateTopic(ctx, int32(partitions), -1, pointers, topic); err != nil {
			return err
		}
		_, err := endOffsets(ctx, admin, topic, partitions)
		return err
	})
}

// GrowTopic raises a topic's number of partitions to the given total, and waits until each is served.
func (c *Cluster) GrowTopic(ctx context.Context, topic string, partitions int) error {
	return c.admin(func(admin *kadm.Client) error {
		responses, err := admin.UpdatePartitions(ctx, partitions, topic)
		if err := errors.Join(err, responses.Error()); err != nil {
			return err
		}
		_, err = endOffsets(ctx, admin, topic, partitions)
		return err
	})
}

// ReadTopic calls visit for each record that the topic holds now, each partition's in order.
func (c *Cluster) ReadTopic(ctx context.Context, topic string, visit func(*kgo.Record)) error {
	unread, from := map[int32]int64{}, map[int32]kgo.Offset{} // unread holds end offsets
	err := c.admin(func(admin *kadm.Client) error {
		ends, err := endOffsets(ctx, admin, topic, 1)
		if err != nil {
			return err
		}
		starts, err := admin.ListStartOffsets(ctx, topic)
		for partition, end := range ends[topic] {
			if end.Offset > starts[topic][partition].Offset {
				unread[partition], from[partition] = end.Offset, kgo.NewOffset().AtStart()
			}
		}
		return err
	})
	if err != nil || len(unread) == 0 {
		return err
	}

	// A transaction's marker may be a partition's last offset, so markers are needed to see the end.
	client, err := c.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			end := unread[record.Partition]
			if record.Offset < end && !record.Attrs.IsControl() {
				visit(record)
			}
			if record.Offset+1 >= end {
				delete(unread, record.Partition)
			}
		}
	}
	return nil
}

// endOffsets waits until at least so many partitions exist, and the leader of each answers.
func endOffsets(ctx context.Context, admin *kadm.Client, topic string, partitions int) (kadm.ListedOffsets, error) {
	var ends kadm.ListedOffsets
	var last error
	err := tether.Poll(ctx, func() (bool, error) {
		var err error
		ends, err = admin.ListEndOffsets(ctx, topic)
		if err = errors.Join(err, ends.Error()); ctx.Err() == nil {
			last = err
		}
		return err == nil && len(ends[topic]) >= partitions, nil
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the partitions of %s: %w", topic, errors.Join(err, last))
	}
	return ends, nil
}

func (c *Cluster) admin(use func(*kadm.Client) error) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	defer client.Close()
	return use(kadm.NewClient(client))
}

func (c *Cluster) client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(c.addrs...), kgo.MetadataMinAge(20*time.Millisecond))...)
}
