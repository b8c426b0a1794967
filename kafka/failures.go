package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/kafkarecord"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/publish"
)

const (
	anyTopic     = ""
	produceKey   = 0
	maxRequest   = 1_000_000       // What managed services take too, so that nobody has to be asked.
	silentAfter  = 2 * time.Second // How long a broker may leave a request unanswered before the records behind it fail.
	relearnAfter = 5 * time.Minute // How long a limit or a wrong clock is remembered.
)

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// faults are the errors that a record itself causes. A bad checksum or timestamp is not one: the network or our clock caused it.
var faults = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord}

// settle reports a record's fate, or sends it again if another may be to blame: one bad record fails all that its partition has queued.
func (p *Publisher) settle(wire *kgo.Record, err error) {
	r, topic := wire.Context.(*record), wire.Topic
	again := err != nil && (r.client != p.client.Load() || isAny(err, faults...) ||
		isAny(err, context.Canceled, context.DeadlineExceeded, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID))
	if !again || r.reported.Load() {
		r.finish(p.explain(topic, err))
		return
	}
	if errors.Is(err, kerr.UnknownTopicID) && r.client == p.client.Load() {
		p.setLimit(topic, maxRequest) // This replaces the client, which would never write to a topic that was made anew.
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, running := p.resends[topic]; !running {
		go p.resendAll(topic)
	}
	p.resends[topic] = append(p.resends[topic], wire)
}

func (p *Publisher) resendAll(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for group := p.resends[topic]; len(group) > 0; group = p.resends[topic] {
		p.resends[topic] = nil
		p.mu.Unlock()
		p.resend(topic, group)
		p.careful.PurgeTopicsFromClient(topic) // Or its refreshes would bring back a topic that is deleted.
		p.mu.Lock()
	}
	delete(p.resends, topic)
}

// resend halves a group until each record is confirmed, or has failed alone.
func (p *Publisher) resend(topic string, group []*kgo.Record) {
	group = slices.DeleteFunc(group, func(wire *kgo.Record) bool { return p.shed(wire.Context.(*record), topic) })
	if size, alone := kafkarecord.Size(group), len(group) == 1; alone || size <= p.limit(topic) {
		results := p.careful.ProduceSync(context.Background(), group...)
		group = nil
		for _, result := range results {
			r, err := result.Record.Context.(*record), result.Err
			if !alone && isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge) && size/2 < p.limit(topic) {
				p.setLimit(topic, size/2) // The group was past the topic's limit, so batches are kept to half its size.
			}
			switch fault := isAny(err, faults...); {
			case !alone && (fault || err != nil && size > p.limit(topic)):
				group = append(group, result.Record)
			case fault || alone && errors.Is(err, kgo.ErrRecordRetries) && p.pastRequestLimit(result.Record, size):
				r.finish(fmt.Errorf("%w: topic %s: a record of about %d bytes: %w", publish.ErrRefused, topic, size, err))
			default:
				r.finish(p.explain(topic, err))
			}
		}
	}
	for half := range slices.Chunk(group, max(1, (len(group)+1)/2)) {
		p.resend(topic, half)
	}
}

// pastRequestLimit asks whether a record is why its broker cuts connections, which looks like an outage.
func (p *Publisher) pastRequestLimit(r *kgo.Record, size int) bool {
	leader, _, _ := p.careful.PartitionLeader(r.Topic, r.Partition)
	limit := number(p.ctx, kadm.NewClient(p.careful).DescribeBrokerConfigs, leader, "socket.request.max.bytes")
	return limit > 0 && int64(size) > limit
}

// number returns a broker's or a topic's setting, or zero if it is not told.
func number[T any](ctx context.Context, describe func(context.Context, ...T) (kadm.ResourceConfigs, error), of T, name string) (n int64) {
	resources, _ := describe(ctx, of)
	for _, resource := range resources {
		if i := slices.IndexFunc(resource.Configs, func(c kadm.Config) bool { return c.Key == name }); i >= 0 {
			n, _ = strconv.ParseInt(resource.Configs[i].MaybeValue(), 10, 64)
		}
	}
	return n
}

func (p *Publisher) limit(topic string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(p.limits[anyTopic], cmp.Or(p.limits[topic], maxRequest))
}

// setLimit takes a new client, since a client's limits are fixed. What the old one has not finished in 2 s is sent again.
func (p *Publisher) setLimit(topic string, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limits[topic] = max(bytes, 1<<10); bytes < maxRequest {
		time.AfterFunc(relearnAfter, func() { p.setLimit(topic, maxRequest) })
	}
	limits, request := maps.Clone(p.limits), min(int32(p.limits[anyTopic]), p.careful.OptValue(kgo.BrokerMaxWriteBytes).(int32))
	batch := min(request, p.careful.OptValue(kgo.ProducerBatchMaxBytes).(int32))
	client := p.newClient(kgo.UnknownTopicRetries(0), kgo.BrokerMaxWriteBytes(request),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return min(batch, cmp.Or(int32(limits[topic]), batch)) }))
	if old := p.client.Swap(client); old != nil {
		time.AfterFunc(silentAfter, old.Close)
	}
}

// explain returns the error to report for an outage, and remembers one that later records would meet too.
func (p *Publisher) explain(topic string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kgo.ErrRecordRetries):
		err = fmt.Errorf("the connection was cut, or replicas did not answer: %w", err)
	case errors.Is(err, kerr.InvalidTimestamp) && !p.badClock.Swap(true):
		p.config.Logger.Warn("Kafka refuses records' timestamps: set the clock of this machine, or of the database")
		time.AfterFunc(relearnAfter, func() { p.badClock.Store(false) })
	case isAny(err, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed):
		err = fmt.Errorf("%w: %w", publish.ErrNoTopic, err)
		p.suspend(topic, outage{err: cmp.Or(checkTopic(topic), fmt.Errorf("kafka: topic %s: %w", topic, err))}, func(client *kgo.Client) error {
			topics, err := kadm.NewClient(client).ListTopics(p.ctx, topic)
			return cmp.Or(err, topics.Error())
		})
	}
	return cmp.Or(context.Cause(p.ctx), checkTopic(topic), fmt.Errorf("kafka: topic %s: %w", topic, err))
}

// An outage fails at once the records that were sent after since. Earlier ones may yet be confirmed.
type outage struct {
	err   error
	since time.Time
}

func (p *Publisher) shed(r *record, topicOrBroker any) bool {
	found, _ := p.outages.Load(topicOrBroker)
	if o, ok := found.(outage); ok && r.sentAt.After(o.since) {
		r.finish(cmp.Or(context.Cause(p.ctx), o.err))
	}
	return r.reported.Load()
}

// suspend has the records of a topic or a broker fail at once, until probe succeeds or a minute has passed.
func (p *Publisher) suspend(topicOrBroker any, o outage, probe func(*kgo.Client) error) {
	if _, probing := p.outages.Swap(topicOrBroker, o); !probing {
		go func() {
			defer p.outages.Delete(topicOrBroker)
			for since := time.Now(); p.ctx.Err() == nil && time.Since(since) < time.Minute && probe(p.client.Load()) != nil; {
				retry.Sleep(p.ctx, time.Second/2)
			}
		}()
	}
}

// hooks notice a broker that is down or silent. The client would queue its records, until they filled the relay's MaxInFlight.
type hooks struct {
	p           *Publisher
	timers, cut sync.Map // By broker: the timer of its unanswered request, and whether the connection was cut under the last.
}

// OnBrokerConnect suspends a broker that cannot be reached, unless it has a request to answer: that has its own timer.
func (h *hooks) OnBrokerConnect(at kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if _, asked := h.timers.Load(at.NodeID); err != nil && !asked && at.NodeID >= 0 && !isAny(err, context.Canceled, kgo.ErrClientClosed) {
		h.suspend(at.NodeID, time.Time{}, err)
	}
}

func (h *hooks) OnBrokerWrite(at kgo.BrokerMetadata, key int16, _ int, _, writing time.Duration, _ error) {
	if since := time.Now().Add(-writing); key == produceKey && len(h.p.client.Load().DiscoveredBrokers()) > 1 {
		h.timers.Store(at.NodeID, time.AfterFunc(silentAfter, func() { h.suspend(at.NodeID, since, errors.New("it does not answer")) }))
	}
}

func (h *hooks) OnBrokerE2E(at kgo.BrokerMetadata, key int16, trip kgo.BrokerE2E) {
	if key != produceKey {
		return
	}
	if timer, ok := h.timers.LoadAndDelete(at.NodeID); ok {
		timer.(*time.Timer).Stop()
	}
	cut, half := trip.Err() != nil && !isAny(trip.Err(), os.ErrDeadlineExceeded, context.Canceled), trip.BytesWritten/2
	if before, _ := h.cut.Swap(at.NodeID, cut); cut && before == true && half > 16<<10 && half < h.p.limit(anyTopic) {
		h.p.setLimit(anyTopic, half) // That is how a broker refuses a request for its size.
	}
}

func (h *hooks) OnBrokerThrottle(at kgo.BrokerMetadata, pause time.Duration, _ bool) {
	if before, until := h.p.ThrottledUntil(), time.Now().Add(pause); until.After(before) {
		if h.p.throttledUntil.Store(&until); time.Since(before) > time.Minute {
			h.p.config.Logger.Warn("publishing is throttled by a Kafka quota", "broker", at.NodeID, "pause", pause)
		}
	}
}

func (h *hooks) suspend(broker int32, since time.Time, cause error) {
	h.p.suspend(broker, outage{fmt.Errorf("kafka: broker %d: %w", broker, cause), since}, func(client *kgo.Client) error {
		client.ForceMetadataRefresh() // Its partitions may have moved.
		return client.EnsureProduceConnectionIsOpen(h.p.ctx, broker)
	})
}
