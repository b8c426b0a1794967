package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/publish"
)

func wantOutage(t *testing.T, fates []error) {
	t.Helper()
	for i, err := range fates {
		if err == nil || errors.Is(err, publish.ErrRefused) {
			t.Fatalf("record %d: got %v, want an outage", i, err)
		}
	}
}

func wantFailureAtOnce(t *testing.T, p publish.Sender, topic string) {
	t.Helper()
	select {
	case fates := <-start(t.Context(), t, p, records(topic, 100, 1)):
		wantOutage(t, fates)
	default:
		t.Fatal("records were not reported before Send returned")
	}
}

func heals(t *testing.T, p publish.Sender, topic string) {
	t.Helper()
	testharness.Eventually(t, "a record is confirmed", func() bool { return send(t, p, records(topic, 1, 1))[0] == nil })
}

func TestBrokersTroublesAreOutagesEvenForALoneRecord(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t)
	topic, p := cluster.Topic(t, 1, nil), newPublisher(t, configFor(cluster.Brokers()))
	for _, trouble := range []*kerr.Error{
		kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.RequestTimedOut, kerr.TopicAuthorizationFailed,
		kerr.NotLeaderForPartition, kerr.CorruptMessage, kerr.InvalidTimestamp, kerr.UnknownServerError,
	} {
		fault := cluster.Fake.Fault(kfake.Fault{Keys: produce, Count: -1, Err: trouble})
		fates := send(t, p, records(topic, 1, 1))
		if wantOutage(t, fates); trouble == kerr.NotEnoughReplicasAfterAppend || trouble == kerr.RequestTimedOut {
			wantErrorNaming(t, fates[0], "replicas did not answer") // The client does not pass these two codes on.
		} else if !errors.Is(fates[0], trouble) {
			t.Errorf("got %v, want %v", fates[0], trouble)
		}
		fault.Remove()
		heals(t, p, topic)
	}
}

func TestAcksAreAskedOfAllReplicas(t *testing.T) {
	eachPath(t, func(t *testing.T, sender func(kafka.Config) publish.Sender) {
		cluster := testharness.FakeKafka(t)
		all := cluster.Fake.Fault(kfake.Fault{Keys: produce, Observe: true, When: func(r kmsg.Request) bool {
			return r.(*kmsg.ProduceRequest).Acks == -1
		}})
		confirm(t, sender(kafka.Config{Brokers: cluster.Brokers()}), records(cluster.Topic(t, 1, nil), 1, 1))
		if all.Hits() != 1 {
			t.Error("the request did not ask for all replicas")
		}
	})
}

func TestMissingTopicFailsAtOnceAndHealsByItself(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	present, missing := cluster.Topic(t, 1, nil), rand.Text()
	config := configFor(cluster.Brokers(), neverRefresh)
	p := newPublisher(t, config)

	fates := send(t, p, append(records(missing, 1, 1), records(present, 1, 1)...))
	if wantOutage(t, fates[:1]); fates[1] != nil || !errors.Is(fates[0], publish.ErrNoTopic) {
		t.Fatal(fates)
	}
	wantFailureAtOnce(t, p, missing)
	must(t, cluster.CreateTopic(t.Context(), missing, 1, nil))
	heals(t, p, missing)
}

func TestPublisherLeavesTopicCreationToTheBroker(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t, kfake.AllowAutoTopicCreation())
	config := configFor(cluster.Brokers())
	confirm(t, newPublisher(t, config), records("created", 1, 1))
	config.NoTopicCreation = true
	wantOutage(t, send(t, newPublisher(t, config), records("not-created", 1, 1)))
}

func TestBrokerDownAtStartIsAnOutage(t *testing.T) {
	eachPath(t, func(t *testing.T, sender func(kafka.Config) publish.Sender) {
		cluster := newFaultyKafka(t, 1)
		topic := cluster.topicOn(t, 0)
		cluster.brokers[0].stop()
		p := sender(configFor(cluster.Brokers()))
		wantOutage(t, send(t, p, records(topic, 1, 1)))
		cluster.brokers[0].restart()
		heals(t, p, topic)
	})
}

func TestLeaderMovesAndCutConnectionsAreRetriedWithin(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 3)
	config := configFor(cluster.Brokers(), neverRefresh)
	topic, p := cluster.topicOn(t, 0), newPublisher(t, config)
	for i := range int32(4) {
		must(t, cluster.Fake.MoveTopicPartition(topic, 0, i%3))
		confirm(t, p, records(topic, 50, 1))
		cluster.brokers[i%3].cut()
		confirm(t, p, records(topic, 50, 1))
	}
	if stored := len(cluster.Records(t, topic)); stored != 400 {
		t.Errorf("%d records stored, want 400", stored)
	}
}

func TestPublisherNoticesAddedPartitions(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	topic, p := cluster.Topic(t, 1, nil), newPublisher(t, configFor(cluster.Brokers()))
	confirm(t, p, records(topic, 1, 1))
	cluster.Grow(t, topic, 2)
	testharness.Eventually(t, "partition 1 has a record", func() bool {
		send(t, p, records(topic, 10, 1))
		for _, r := range cluster.Records(t, topic) {
			if r.Partition == 1 {
				return true
			}
		}
		return false
	})
}

// bytesWritten is a hook that counts what a client has sent.
type bytesWritten struct{ atomic.Int64 }

func (b *bytesWritten) OnBrokerWrite(_ kgo.BrokerMetadata, _ int16, bytes int, _, _ time.Duration, _ error) {
	b.Add(int64(bytes))
}

func TestHungBrokerHoldsUpNoOtherAndShedsItsQueue(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 3)
	hung, moved, healthy, unseen := cluster.topicOn(t, 0), cluster.topicOn(t, 0), cluster.topicOn(t, 1), cluster.topicOn(t, 2)
	// Its metadata hangs too, and the request that is out is never given up.
	var written bytesWritten
	p := newPublisher(t, configFor(cluster.Brokers()[:1], kgo.WithHooks(&written),
		kgo.RequestTimeoutOverhead(2*time.Second), kgo.ProduceRequestTimeout(10*testharness.Patience)))
	confirm(t, p, slices.Concat(records(hung, 1, 1), records(moved, 1, 1), records(healthy, 1, 1)))

	cluster.brokers[0].hangsAtProduce.Store(true)
	out := start(t.Context(), t, p, records(hung, 1, 100_000))
	testharness.Eventually(t, "the request is out, and the client knows", func() bool {
		return min(cluster.brokers[0].swallowed.Load(), written.Load()) > 100_000
	})
	queued := start(t.Context(), t, p, records(hung, 100, 1))
	confirm(t, p, records(healthy, 100, 1))
	confirm(t, p, records(unseen, 100, 1))
	wantOutage(t, receive(t, queued))
	wantFailureAtOnce(t, p, hung)
	wantFailureAtOnce(t, p, moved)

	must(t, cluster.Fake.MoveTopicPartition(moved, 0, 1))
	heals(t, p, moved)
	must(t, cluster.Fake.MoveTopicPartition(hung, 0, 1))
	select {
	case fates := <-out:
		t.Fatalf("the request that is out was given up: %v", fates[0])
	default:
	}
	cluster.brokers[0].restart()
	receive(t, out) // It is an outage if the restart cuts a connection that is being opened.
	heals(t, p, hung)
	if stored := len(cluster.Records(t, moved)); stored != 2 {
		t.Errorf("%d records stored, want 2: those that failed at once were sent", stored)
	}
}

func TestPartitionLeavesAHungBrokerOnceItsRequestTimesOut(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 2)
	topic := cluster.topicOn(t, 0)
	p := newPublisher(t, configFor(cluster.Brokers(), kgo.RequestTimeoutOverhead(time.Second), kgo.ProduceRequestTimeout(time.Second)))
	heals(t, p, topic)
	cluster.brokers[0].hangsAtProduce.Store(true)
	out := start(t.Context(), t, p, records(topic, 1, 100_000))
	testharness.Eventually(t, "the request is out", func() bool { return cluster.brokers[0].swallowed.Load() > 100_000 })
	must(t, cluster.Fake.MoveTopicPartition(topic, 0, 1))
	receive(t, out)
	heals(t, p, topic)
}

func TestDeadBrokerFailsItsRecordsAtOnceUntilItReturns(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 2)
	dead, healthy := cluster.topicOn(t, 0), cluster.topicOn(t, 1)
	p := newPublisher(t, configFor(cluster.Brokers()))
	confirm(t, p, records(dead, 1, 1))
	cluster.brokers[0].stop()
	wantOutage(t, send(t, p, records(dead, 1, 1)))
	wantFailureAtOnce(t, p, dead)
	confirm(t, p, records(healthy, 1, 1))
	cluster.brokers[0].restart()
	heals(t, p, dead)
}

func TestSilentBrokerTimesOutAsAnOutage(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 1)
	config := configFor(cluster.Brokers(), kgo.RequestTimeoutOverhead(300*time.Millisecond), kgo.ProduceRequestTimeout(300*time.Millisecond))
	topic, p := cluster.topicOn(t, 0), newPublisher(t, config)
	heals(t, p, topic)
	cluster.brokers[0].hung.Store(true)
	wantOutage(t, send(t, p, records(topic, 1, 1)))
	cluster.brokers[0].restart()
	heals(t, p, topic)
}

func TestEndedContextReportsRecordsAndDropsQueuedOnes(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 1)
	topic, p := cluster.topicOn(t, 0), newPublisher(t, configFor(cluster.Brokers(), patient))
	confirm(t, p, records(topic, 1, 1))
	cluster.brokers[0].hangsAtProduce.Store(true)
	ctx, cancel := context.WithCancel(t.Context())
	fates := start(ctx, t, p, records(topic, 50, 900_000))
	testharness.Eventually(t, "a request is out", func() bool { return cluster.brokers[0].swallowed.Load() > 900_000 })
	cancel()
	for _, err := range receive(t, fates) {
		if !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
	cluster.brokers[0].restart()
	heals(t, p, topic)
	for _, r := range cluster.Records(t, topic) {
		if len(r.Value) > 1 {
			t.Fatal("an abandoned record was sent")
		}
	}
}

// The read timeout is past the test's patience, and TestMain looks for leaks.
func TestCloseDoesNotWaitForABrokerThatNeverAnswers(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 1)
	topic, broker := cluster.topicOn(t, 0), cluster.brokers[0]
	config := configFor(cluster.Brokers(), patient)
	for i := range 100 {
		p := newPublisher(t, config)
		if broker.restart(); i%5 == 0 { // Some hang in mid-stream, the rest from the start.
			confirm(t, p, records(topic, 1, 1))
		}
		broker.hung.Store(true)
		before := broker.swallowed.Load()
		fates := start(t.Context(), t, p, records(topic, 10, 1))
		errs := make(chan error)
		go func() { errs <- p.Publish(topic, message.NewMessage("id", nil)) }()
		testharness.Eventually(t, "a request is out", func() bool { return broker.swallowed.Load() > before })

		closed := make(chan error)
		go func() { closed <- p.Close() }()
		must(t, receive(t, closed))
		wantOutage(t, append(receive(t, fates), receive(t, errs)))
		if err := send(t, p, records(topic, 1, 1))[0]; !errors.Is(err, kafka.ErrClosed) {
			t.Fatalf("after Close: %v", err)
		}
	}
}
