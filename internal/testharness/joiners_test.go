package testharness_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/testharness"
)

// member speaks the group protocol by hand.
type member struct {
	t          *testing.T
	client     *kgo.Client
	session    time.Duration
	id         string
	generation int32
}

func newMember(t *testing.T, cluster *testharness.Cluster, session time.Duration) *member {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()...))
	check(t, err)
	t.Cleanup(client.Close)
	m := &member{t: t, client: client, session: session}
	m.id = (<-m.join("")).MemberID // The first answer only names it.
	return m
}

// join yields the answer, or nil if none comes.
func (m *member) join(metadata string) <-chan *kmsg.JoinGroupResponse {
	request := kmsg.JoinGroupRequest{
		Group: "g", MemberID: m.id, ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: []byte(metadata)}},
		SessionTimeoutMillis: int32(m.session.Milliseconds()), RebalanceTimeoutMillis: int32(2 * testharness.Patience.Milliseconds()),
	}
	answered := make(chan *kmsg.JoinGroupResponse, 1)
	go func() {
		ctx, cancel := context.WithTimeout(m.t.Context(), testharness.Patience)
		defer cancel()
		answer, _ := request.RequestWith(ctx, m.client)
		answered <- answer
	}()
	return answered
}

func (m *member) joined(answered <-chan *kmsg.JoinGroupResponse) {
	m.t.Helper()
	answer := <-answered
	if answer == nil {
		m.t.Fatal("the request to join was never answered")
	}
	check(m.t, kerr.ErrorForCode(answer.ErrorCode))
	m.generation = answer.Generation
}

func (m *member) sync() {
	_, err := (&kmsg.SyncGroupRequest{Group: "g", MemberID: m.id, Generation: m.generation}).RequestWith(m.t.Context(), m.client)
	check(m.t, err)
}

func TestAMemberThatWaitsToJoinOutlivesItsSession(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t)
	awaitRebalance := func() {
		testharness.Eventually(t, "a rebalance", func() bool { return cluster.Fake.GroupInfo("g").State == "PreparingRebalance" })
	}
	slow := newMember(t, cluster, 2*testharness.Patience)
	slow.joined(slow.join(""))
	waiter := newMember(t, cluster, 6*time.Second) // The least that brokers allow.
	waiting := waiter.join("")
	awaitRebalance()
	slow.joined(slow.join(""))
	waiter.joined(waiting)
	slow.sync()
	waiter.sync()

	waiting = waiter.join("changed")
	awaitRebalance()
	time.Sleep(waiter.session + time.Second/2)
	slow.joined(slow.join(""))
	waiter.joined(waiting)
}
