package kafka_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/subscribe"
)

var _ subscribe.Source = (*kafka.Subscriber)(nil)

// positions stands for a consumer's database.
type positions struct {
	mu     sync.Mutex
	first  subscribe.Start // For a partition with nothing stored.
	stored map[int32]subscribe.Position
	losses []subscribe.Loss
	saves  int
	total  int
	err    error
}

func (p *positions) Load(_ context.Context, partitions []int32, total int) (starts []subscribe.Start, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total = total
	for _, id := range partitions {
		start := p.first
		if stored, ok := p.stored[id]; ok {
			start = subscribe.Start{Position: stored, From: subscribe.Stored}
		}
		start.Partition = id
		starts = append(starts, start)
	}
	return starts, p.err
}

func (p *positions) Save(_ context.Context, positions []subscribe.Position, losses []subscribe.Loss) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.saves++; p.err != nil {
		return p.err
	}
	if p.stored == nil {
		p.stored = map[int32]subscribe.Position{}
	}
	for _, position := range positions {
		p.stored[position.Partition] = position
	}
	p.losses = append(p.losses, losses...)
	return nil
}

func (p *positions) do(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *positions) await(t *testing.T, what string, cond func() bool) {
	t.Helper()
	testharness.Eventually(t, what, func() (ok bool) { p.do(func() { ok = cond() }); return ok })
}

func (p *positions) awaitOffset(t *testing.T, offset int64) (at subscribe.Position) {
	t.Helper()
	p.await(t, "the position", func() (ok bool) { at, ok = p.stored[0]; return ok && at.Offset == offset })
	return at
}

// wantLosses waits for two more saves, since a loss must be saved only once.
func (p *positions) wantLosses(t *testing.T, want ...subscribe.Loss) {
	t.Helper()
	var before int
	p.do(func() { before = p.saves })
	p.await(t, "two saves", func() bool { return p.saves >= before+2 })
	p.do(func() {
		if diff := cmp.Diff(want, p.losses); diff != "" {
			t.Errorf("losses: %s", diff)
		}
	})
}

// from subscribes in a group named after the topic. Stop returns once the channel has closed.
func (p *positions) from(t *testing.T, config kafka.Config, topic string) (_ <-chan *message.Message, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	messages, err := newSubscriber(t, config, topic).SubscribeFrom(ctx, topic, p)
	must(t, err)
	return messages, func() {
		cancel()
		testharness.Eventually(t, "the channel to close", func() bool { return receive(t, messages) == nil })
	}
}

func ack(t *testing.T, messages <-chan *message.Message, from, to int) {
	t.Helper()
	for offset := from; offset < to; offset++ {
		receiveOffset(t, messages, offset).Ack()
	}
}

func groupOffset(t *testing.T, cluster *testharness.Cluster, topic string) int64 {
	offsets, err := kadm.NewClient(clientOf(t, cluster)).FetchOffsets(t.Context(), topic)
	must(t, err)
	return offsets[topic][0].At
}

func TestStoredPositionsOutrankTheGroupsOffsetsWhichFollowThem(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 10, 1)
	db := new(positions)
	messages, stop := db.from(t, config, topic)
	ack(t, messages, 0, 3)
	backup := db.awaitOffset(t, 3)
	ack(t, messages, 3, 8)
	stop()
	if saved, committed := db.stored[0].Offset, groupOffset(t, testharness.Kafka(t), topic); saved != 8 || committed != 8 {
		t.Fatalf("when the channel closed, %d was saved and %d committed; want 8", saved, committed)
	}

	db.stored[0] = backup
	messages, _ = db.from(t, config, topic)
	ack(t, messages, 3, 10)
	db.wantLosses(t)
}

func TestAConsumerHasManyInFlightWithNoSetting(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 1001, 1)
	messages, _ := new(positions).from(t, config, topic)
	for offset := range 1000 {
		receiveOffset(t, messages, offset)
	}
	wantSilence(t, messages)
}

func TestGroupOffsetsAreAdoptedOnlyWhenAskedAndOnlyOnce(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		origin subscribe.Origin
		want   int
	}{"asked": {subscribe.Group, 4}, "not asked": {subscribe.Oldest, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, topic := filled(t, 10, 1)
			var earlier kadm.Offsets
			earlier.AddOffset(topic, 0, 4, -1)
			admin := kadm.NewClient(clientOf(t, testharness.Kafka(t)))
			testharness.Eventually(t, "a commit", func() bool { return admin.CommitAllOffsets(t.Context(), topic, earlier) == nil })
			messages, stop := (&positions{first: subscribe.Start{From: test.origin}}).from(t, config, topic)
			ack(t, messages, test.want, 10)
			stop()

			// The database is restored to before it had positions.
			messages, _ = (&positions{first: subscribe.Start{From: subscribe.Group}}).from(t, config, topic)
			receiveOffset(t, messages, 0)
		})
	}
}

func TestReadingCanStartAtATimeOrAtTheEnd(t *testing.T) {
	t.Parallel()
	cluster, now := testharness.Kafka(t), time.Now()
	for since, want := range map[time.Time]int64{now.Add(-150 * time.Minute): 1, now: 3} {
		config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
		for _, age := range []time.Duration{3 * time.Hour, 2 * time.Hour, time.Hour} {
			must(t, clientOf(t, cluster).ProduceSync(t.Context(), &kgo.Record{Topic: topic, Timestamp: now.Add(-age)}).FirstErr())
		}
		db := &positions{first: subscribe.Start{From: subscribe.Time, Time: since}}
		messages, _ := db.from(t, config, topic)
		db.awaitOffset(t, want)
		confirm(t, newPublisher(t, config), records(topic, 1, 1))
		ack(t, messages, int(want), 4)
	}
}

func TestIdlePartitionsAreSavedWithTheirEndsAndTheTopicsRetention(t *testing.T) {
	t.Parallel()
	cluster, db := testharness.Kafka(t), new(positions)
	topic, started := cluster.Topic(t, 3, map[string]string{"retention.ms": "7200000"}), time.Now()
	db.from(t, configFor(cluster.Brokers()), topic)
	db.await(t, "three saves of all partitions", func() bool { return db.saves >= 3 && len(db.stored) == 3 && db.stored[2].Retention > 0 })
	db.do(func() {
		at := db.stored[2]
		if db.total != 3 || at.Offset != 0 || at.End != 0 || at.TopicID == "" || at.Retention != 2*time.Hour || at.Behind > time.Since(started)-time.Second {
			t.Errorf("%d partitions, of which the last is at %+v", db.total, at)
		}
	})
}

func TestBehindIsTheAgeOfTheBacklogAndGrowsWhileTheBrokerIsAway(t *testing.T) {
	t.Parallel()
	cluster, db := newFaultyKafka(t, 1), new(positions)
	config, topic, producer := configFor(cluster.Brokers()), cluster.topicOn(t, 0), clientOf(t, cluster.Cluster)
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Timestamp: time.Now().Add(-time.Hour)}).FirstErr())
	messages, _ := db.from(t, config, topic)
	if at := db.awaitOffset(t, 0); at.End != 1 || at.Behind < time.Hour {
		t.Errorf("with a record of an hour ago unread: %+v", at)
	}
	ack(t, messages, 0, 1)
	if at := db.awaitOffset(t, 1); at.Behind > time.Hour/2 {
		t.Errorf("with all read: %+v", at)
	}

	// A producer's clock cannot hide that a record is waiting.
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Timestamp: time.Now().Add(time.Minute)}).FirstErr())
	waiting := receiveOffset(t, messages, 1)
	db.await(t, "it to be behind", func() bool { return db.stored[0].End == 2 && db.stored[0].Behind > db.stored[0].EndAge+time.Second })
	waiting.Ack()
	db.awaitOffset(t, 2)

	cluster.brokers[0].stop()
	db.await(t, "the end to age", func() bool { return db.stored[0].EndAge > 3*time.Second && db.stored[0].Behind > 3*time.Second })
	cluster.brokers[0].restart()
}

func TestNothingIsReadOrCommittedWhileTheDatabaseFails(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 2, 1)
	db, log := &positions{err: errors.New("the database is down")}, logInto(&config)
	messages, _ := db.from(t, config, topic)
	log.await(t, "the database is down")
	wantSilence(t, messages)
	db.do(func() { db.err = nil })
	ack(t, messages, 0, 1)
	db.awaitOffset(t, 1)

	var before int
	db.do(func() { db.err, before = errors.New("down again"), db.saves })
	ack(t, messages, 1, 2)
	db.await(t, "two more tries", func() bool { return db.saves >= before+2 })
	if offset := groupOffset(t, testharness.Kafka(t), topic); offset != 1 {
		t.Errorf("the group is at %d, want 1", offset)
	}
	db.do(func() { db.err = nil })
	db.awaitOffset(t, 2)
}

func expire(t *testing.T, cluster *testharness.Cluster, topic string, below int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, below, -1)
	deleted, err := kadm.NewClient(clientOf(t, cluster)).DeleteRecords(t.Context(), offsets)
	must(t, errors.Join(err, deleted.Error()))
}

func TestRecordsThatExpireWhileAConsumerIsAwayAreALoss(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 10, 1)
	db := new(positions)
	messages, stop := db.from(t, config, topic)
	ack(t, messages, 0, 2)
	stop()
	expire(t, testharness.Kafka(t), topic, 7)
	messages, _ = db.from(t, config, topic)
	ack(t, messages, 7, 10)
	db.wantLosses(t, subscribe.Loss{Cause: subscribe.Expired, From: 2, To: 7})
}

func TestRecordsThatExpireUnderARunningConsumerAreALoss(t *testing.T) {
	t.Parallel()
	cluster, db := testharness.FakeKafka(t), new(positions)
	config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
	p := newPublisher(t, config)
	messages, _ := db.from(t, config, topic)
	confirm(t, p, records(topic, 2, 1))
	ack(t, messages, 0, 2)

	stall := cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Count: -1, Err: kerr.KafkaStorageError})
	testharness.Eventually(t, "fetches to fail", func() bool { return stall.Hits() > 0 })
	confirm(t, p, records(topic, 8, 1))
	expire(t, cluster, topic, 7)
	stall.Remove()
	ack(t, messages, 7, 10)
	db.wantLosses(t, subscribe.Loss{Cause: subscribe.Expired, From: 2, To: 7})
}

func TestAPlainSubscriberLogsExpiredRecords(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 10, 1)
	log, first := logInto(&config), newSubscriber(t, config, topic)
	ack(t, listen(t, first, topic), 0, 2)
	must(t, first.Close())
	expire(t, testharness.Kafka(t), topic, 7)
	receiveOffset(t, listen(t, newSubscriber(t, config, topic), topic), 7)
	log.await(t, "cause=expired position=2 resuming=7")
}

func TestATopicThatIsMadeAnewIsALossAndIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	for name, running := range map[string]bool{"running": true, "away": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, db := testharness.Kafka(t), new(positions)
			config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
			p := newPublisher(t, config)
			confirm(t, p, records(topic, 3, 1))
			messages, stop := db.from(t, config, topic)
			ack(t, messages, 0, 3)
			if db.awaitOffset(t, 3); !running {
				stop()
			}
			_, err := kadm.NewClient(clientOf(t, cluster)).DeleteTopic(t.Context(), topic)
			must(t, err)
			testharness.Eventually(t, "the new topic", func() bool { return cluster.CreateTopic(t.Context(), topic, 1, nil) == nil })
			heals(t, p, topic)
			confirm(t, p, records(topic, 9, 1)) // So the old position is within the new topic.
			if !running {
				messages, _ = db.from(t, config, topic)
			}
			ack(t, messages, 0, 10)
			db.wantLosses(t, subscribe.Loss{Cause: subscribe.Recreated, From: 3, To: 0})
		})
	}
}

// As after an unclean election, the consumer has read further in an epoch than the new leader's log goes.
func TestATruncatedLogIsALossAndIsReadFromWhereItParts(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		stored subscribe.Position
		to     int64
	}{
		"grown past the position":     {subscribe.Position{Offset: 6, LeaderEpoch: 0}, 4},
		"shorter than the position":   {subscribe.Position{Offset: 20, LeaderEpoch: 0}, 4},
		"shorter, and with no epochs": {subscribe.Position{Offset: 20, LeaderEpoch: -1}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testharness.FakeKafka(t)
			config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
			confirm(t, newPublisher(t, config), records(topic, 4, 1))
			must(t, cluster.Fake.MoveTopicPartition(topic, 0, (cluster.Fake.LeaderFor(topic, 0)+1)%3))
			confirm(t, newPublisher(t, config), records(topic, 6, 1))

			db := &positions{stored: map[int32]subscribe.Position{0: test.stored}}
			messages, _ := db.from(t, config, topic)
			ack(t, messages, int(test.to), 10)
			db.wantLosses(t, subscribe.Loss{Cause: subscribe.Truncated, From: test.stored.Offset, To: test.to})
		})
	}
}

func TestANewLeaderIsNoLoss(t *testing.T) {
	t.Parallel()
	cluster, db := testharness.FakeKafka(t), new(positions)
	config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
	p := newPublisher(t, config)
	for round := range 3 {
		messages, stop := db.from(t, config, topic)
		for half := range 2 {
			confirm(t, p, records(topic, 1, 1))
			receiveOffset(t, messages, 2*round+half).Ack()
			must(t, cluster.Fake.MoveTopicPartition(topic, 0, (cluster.Fake.LeaderFor(topic, 0)+1)%3))
		}
		stop()
	}
	if len(db.losses) > 0 {
		t.Error(db.losses)
	}
}

func TestAbortedRecordsAreNotDeliveredAndThePositionPassesThem(t *testing.T) {
	t.Parallel()
	cluster, db := testharness.Kafka(t), new(positions)
	config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
	participant := clientOf(t, cluster, kgo.TransactionalID(topic))
	for i, reply := range []string{"done", "refused", "done"} {
		must(t, participant.BeginTransaction())
		must(t, participant.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(reply)}).FirstErr())
		must(t, participant.EndTransaction(t.Context(), i == 1))
	}
	stored, _ := db.from(t, config, topic)
	for _, messages := range []<-chan *message.Message{stored, listen(t, newSubscriber(t, config, topic+"-plain"), topic)} {
		msg := receive(t, messages)
		if msg.Ack(); string(msg.Payload) != "refused" {
			t.Errorf("got %q", msg.Payload)
		}
		wantSilence(t, messages)
	}
	db.await(t, "the end", func() bool { return db.stored[0].Offset == 6 && db.stored[0].End == 6 })
}

func TestRecordsBehindAnOpenTransactionCountAsUnread(t *testing.T) {
	t.Parallel()
	cluster, db := testharness.Kafka(t), new(positions)
	config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
	messages, _ := db.from(t, config, topic)
	db.awaitOffset(t, 0)
	other := clientOf(t, cluster, kgo.TransactionalID(topic))
	must(t, other.BeginTransaction())
	must(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
	confirm(t, newPublisher(t, config), records(topic, 1, 1))
	db.await(t, "it to be behind", func() bool { return db.stored[0].End == 2 && db.stored[0].Behind > db.stored[0].EndAge+time.Second })
	must(t, other.EndTransaction(t.Context(), kgo.TryAbort))
	ack(t, messages, 1, 2)
	db.await(t, "it to catch up", func() bool { return db.stored[0].Offset == 3 && db.stored[0].Behind == db.stored[0].EndAge })
}

func TestAStuckPartitionHoldsUpNoOtherAndThenLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	config, topic := configFor(cluster.Brokers(), kgo.FetchMaxPartitionBytes(1)), cluster.Topic(t, 2, nil)
	config.Partitioner = func(key []byte, _ int) int { return int(key[len(key)-1]) % 2 }
	p, messages := newPublisher(t, config), listen(t, newSubscriber(t, config, topic), topic)
	sent := records(topic, 400, 1)
	for pair := range slices.Chunk(sent, 2) { // A batch each, and so a fetch each.
		confirm(t, p, pair)
	}
	stuck := receive(t, messages)
	for offset := range 200 {
		receiveOffset(t, messages, offset).Ack()
	}
	stuck.Ack()
	ack(t, messages, 1, 200)
}

func TestAPartitionWhoseLeaderIsAwayAtTheStartHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 2)
	config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 2, nil)
	up := cluster.Fake.CoordinatorFor(topic)
	must(t, errors.Join(cluster.Fake.MoveTopicPartition(topic, 0, up), cluster.Fake.MoveTopicPartition(topic, 1, 1-up)))
	config.Partitioner = func(key []byte, _ int) int { return int(key[len(key)-1]) % 2 }
	sent := records(topic, 2, 1)
	confirm(t, newPublisher(t, config), sent)

	cluster.brokers[1-up].stop()
	db := &positions{stored: map[int32]subscribe.Position{0: {LeaderEpoch: -1}, 1: {Partition: 1, LeaderEpoch: -1}}}
	messages, _ := db.from(t, config, topic)
	receiveAll(t, messages, sent[:1])
	cluster.brokers[1-up].restart()
	receiveAll(t, messages, sent[1:])
}
