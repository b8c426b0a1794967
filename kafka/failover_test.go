package kafka_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/publish"
)

func TestEveryConfirmedRecordArrivesThroughARollingRestart(t *testing.T) {
	t.Parallel()
	fake := newFaultyKafka(t, 3)
	cluster := fake.Cluster
	restart := func(id int) {
		fake.brokers[id].stop()
		time.Sleep(300 * time.Millisecond)
		fake.Fake.ShufflePartitionLeaders()
		fake.brokers[id].restart()
	}
	if testharness.Kafka(t).Fake == nil {
		cluster = testharness.RealKafka(t, testharness.KafkaOptions{Brokers: 3})
		restart = func(id int) {
			must(t, cluster.Broker(id).Stop(t.Context()))
			must(t, cluster.Broker(id).Start(t.Context()))
		}
	}
	config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 6, nil)
	config.MaxInFlight = 100
	p, messages := newPublisher(t, config), listen(t, newSubscriber(t, config, topic), topic)
	var arrived sync.Map
	go func() {
		for msg := range messages {
			arrived.Store(msg.UUID, nil)
			msg.Ack()
		}
	}()

	loading, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	var confirmed []string
	load.Go(func() {
		for ; loading.Err() == nil; time.Sleep(10 * time.Millisecond) {
			sent := records(topic, 50, 10)
			for i, err := range <-start(loading, t, p, sent) {
				if err == nil {
					confirmed = append(confirmed, sent[i].Event.ID)
				} else if errors.Is(err, publish.ErrRefused) {
					t.Errorf("an outage was blamed on a record: %v", err)
				}
			}
		}
	})
	for id := range 3 {
		heals(t, p, topic)
		restart(id)
	}
	testharness.Eventually(t, "all partitions confirm", func() bool { return errors.Join(send(t, p, records(topic, 50, 1))...) == nil })
	stop()
	load.Wait()

	if len(confirmed) == 0 {
		t.Fatal("nothing was confirmed")
	}
	for _, id := range confirmed {
		testharness.Eventually(t, id+" arrives", func() bool { _, ok := arrived.Load(id); return ok })
	}
}

// mortalDialer's connections end with its context, as a killed process's do.
type mortalDialer struct{ alive context.Context }

func (d mortalDialer) dial(_ context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(d.alive, network, addr)
	if err == nil {
		context.AfterFunc(d.alive, func() { _ = conn.Close() })
	}
	return conn, err
}

func TestKilledMembersUnackedMessageGoesToAnother(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 1, 1)
	alive, kill := context.WithCancel(t.Context())
	defer kill()
	doomed := configFor(config.Brokers, kgo.Dialer(mortalDialer{alive}.dial), kgo.SessionTimeout(6*time.Second)) // The least that brokers allow.
	receiveOffset(t, listen(t, newSubscriber(t, doomed, topic), topic), 0)
	kill()
	receiveOffset(t, listen(t, newSubscriber(t, config, topic), topic), 0)
}
