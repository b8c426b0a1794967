package kafka_test

import (
	"crypto/rand"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
)

// BenchmarkSend sends records of 256 bytes to six partitions, a wave at a time.
// An operation is a record.
func BenchmarkSend(b *testing.B) {
	cluster := testharness.Kafka(b)
	if cluster.Fake != nil { // One that does not keep every record in memory.
		cluster = testharness.FakeKafka(b, kfake.NumBrokers(1), kfake.BlackholeProduce())
	}
	for _, wave := range []int{1, 100, 8000} {
		b.Run(fmt.Sprint("wave=", wave), func(b *testing.B) {
			p := newPublisher(b, kafka.Config{Brokers: cluster.Brokers()})
			sent := records(cluster.Topic(b, 6, nil), wave, 256)
			confirm(b, p, sent)
			var reports sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for left := b.N; left > 0; left -= wave {
				reports.Add(min(left, wave))
				p.Send(b.Context(), sent[:min(left, wave)], func(_ int, err error) {
					if err != nil {
						b.Error(err)
					}
					reports.Done()
				})
				reports.Wait()
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

// BenchmarkSubscribe acks a backlog of records of 256 bytes in six partitions.
// It includes joining the group, so give it -benchtime=300000x.
func BenchmarkSubscribe(b *testing.B) {
	cluster := testharness.Kafka(b)
	for _, inFlight := range []int{1, 1024} {
		b.Run(fmt.Sprint("MaxInFlight=", inFlight), func(b *testing.B) {
			config, topic := kafka.Config{Brokers: cluster.Brokers(), MaxInFlight: inFlight}, cluster.Topic(b, 6, nil)
			p := newPublisher(b, config)
			for left := b.N; left > 0; left -= 8000 {
				confirm(b, p, records(topic, min(left, 8000), 256))
			}
			b.ResetTimer()
			messages := listen(b, newSubscriber(b, config, rand.Text()), topic)
			for range b.N {
				(<-messages).Ack()
			}
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
