// Package kafkatopics lets package admin look at Kafka's topics.
package kafkatopics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/brokerlist"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

// New returns an [admin.Broker] that connects for each call. It creates no
// topic and joins no consumer group.
func New(config kafka.Config) admin.Broker {
	settings := *cmp.Or(config.Sarama, kafka.DefaultSarama())
	settings.Metadata.AllowAutoTopicCreation = false
	settings.Consumer.Return.Errors = true
	return cluster{brokerlist.Split(config.Brokers...), &settings}
}

type cluster struct {
	addrs    []string
	settings *sarama.Config
}

func (c cluster) Describe(_ context.Context, names []string) ([]admin.Topic, error) {
	client, err := sarama.NewClusterAdmin(c.addrs, c.settings)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if len(names) == 0 { // Kafka would take that to mean all.
		return nil, nil
	}
	described, err := client.DescribeTopics(names)
	if err != nil {
		return nil, err
	}
	topics := make([]admin.Topic, len(described))
	for i, d := range described {
		t := &topics[i]
		if t.Name = d.Name; !errors.Is(d.Err, sarama.ErrNoError) {
			t.Err = d.Err
			continue
		}
		for j, partition := range d.Partitions {
			if j == 0 || len(partition.Replicas) < t.Replicas {
				t.Replicas = len(partition.Replicas)
			}
		}
		//nolint:staticcheck // One topic at a time is all that is needed.
		entries, err := client.DescribeConfig(sarama.ConfigResource{Type: sarama.TopicResource, Name: d.Name})
		if err != nil {
			return nil, fmt.Errorf("settings of topic %s: %w", d.Name, err)
		}
		settings := map[string]string{}
		for _, entry := range entries {
			settings[entry.Name] = entry.Value
		}
		// A setting that is not reported reads as 0, and so is pointed out.
		t.MaxMessageBytes, _ = strconv.Atoi(settings["max.message.bytes"])
		t.MinInSync, _ = strconv.Atoi(settings["min.insync.replicas"])
		t.Compacted = strings.Contains(settings["cleanup.policy"], "compact")
		t.UncleanElection = settings["unclean.leader.election.enable"] == "true"
	}
	return topics, nil
}

func (c cluster) Read(ctx context.Context, topic string, visit func(outbox.Event)) error {
	client, err := sarama.NewClient(c.addrs, c.settings)
	if err != nil {
		return err
	}
	defer client.Close()
	partitions, err := client.Partitions(topic)
	if err != nil {
		return err
	}
	for _, partition := range partitions {
		if err := readPartition(ctx, client, topic, partition, visit); err != nil {
			return fmt.Errorf("partition %d: %w", partition, err)
		}
	}
	return nil
}

// quiet ends a partition whose last offsets are transaction markers, which are never delivered.
const quiet = 30 * time.Second

func readPartition(ctx context.Context, client sarama.Client, topic string, partition int32, visit func(outbox.Event)) error {
	next, startErr := client.GetOffset(topic, partition, sarama.OffsetOldest)
	end, endErr := client.GetOffset(topic, partition, sarama.OffsetNewest)
	if err := errors.Join(startErr, endErr); err != nil || next >= end {
		return err
	}
	consumer, err := sarama.NewConsumerFromClient(client)
	if err != nil {
		return err
	}
	defer consumer.Close()
	records, err := consumer.ConsumePartition(topic, partition, sarama.OffsetOldest)
	if err != nil {
		return err
	}
	defer records.Close()
	for next < end {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(quiet):
			return nil
		case failure := <-records.Errors():
			return failure
		case record := <-records.Messages():
			next = record.Offset + 1
			if msg, err := (wmkafka.DefaultMarshaler{}).Unmarshal(record); err != nil {
				return err
			} else if event, err := outbox.FromMessage(msg); err == nil { // Others may share the topic.
				visit(event)
			}
		}
	}
	return nil
}
