// Package peer holds the alternatives that inorder is measured against, each
// with its best settings. The README gives the reasons for them.
package peer

import (
	"context"
	"errors"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

// Send publishes events, and returns once all replicas have them.
type Send func(context.Context, []outbox.Event) error

// Client connects a Kafka client for the length of a run.
type Client func(r *rig.Run, brokers []string) Send

// Franz is franz-go, the fastest Go client.
func Franz(r *rig.Run, brokers []string) Send {
	client := rig.Must(kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5)))
	r.Cleanup(client.Close)
	return func(ctx context.Context, events []outbox.Event) error {
		records := make([]*kgo.Record, len(events))
		for i := range events {
			records[i] = rig.Record(&events[i])
		}
		return client.ProduceSync(ctx, records...).FirstErr()
	}
}

// Sarama is sarama's own producer, given whole batches.
func Sarama(r *rig.Run, brokers []string) Send {
	config := producerConfig()
	config.ChannelBufferSize = 4096
	producer := rig.Must(sarama.NewSyncProducer(brokers, config))
	r.Cleanup(func() { rig.Check(producer.Close()) })
	return func(_ context.Context, events []outbox.Event) error {
		messages := make([]*sarama.ProducerMessage, len(events))
		for i, e := range events {
			headers := append(make([]sarama.RecordHeader, 0, 7), sarama.RecordHeader{Key: []byte(outbox.HeaderID), Value: []byte(e.ID)})
			for name, value := range e.Metadata() {
				headers = append(headers, sarama.RecordHeader{Key: []byte(name), Value: []byte(value)})
			}
			messages[i] = &sarama.ProducerMessage{
				Topic: e.Aggregate.Type, Key: sarama.StringEncoder(e.Aggregate.ID), Value: sarama.ByteEncoder(e.Payload), Headers: headers,
			}
		}
		return producer.SendMessages(messages)
	}
}

func producerConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Partitioner = sarama.NewMurmur2Partitioner
	config.Producer.Return.Successes = true
	return config
}

// OurClient is inorder's publisher, without the relay.
func OurClient(r *rig.Run, brokers []string) Send {
	publisher := rig.Must(kafka.NewPublisher(kafka.Config{Brokers: brokers, Logger: rig.Logger}))
	r.Cleanup(func() { rig.Check(publisher.Close()) })
	return func(ctx context.Context, events []outbox.Event) error {
		records, errs := make([]publish.Record, len(events)), make([]error, len(events))
		for i := range events {
			records[i] = publish.Record{Topic: events[i].Aggregate.Type, Event: &events[i]}
		}
		var reports sync.WaitGroup
		reports.Add(len(records))
		publisher.Send(ctx, records, func(i int, err error) { errs[i] = err; reports.Done() })
		reports.Wait()
		return errors.Join(errs...)
	}
}
