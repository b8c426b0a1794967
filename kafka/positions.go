package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/subscribe"
)

const (
	brokerTimeout = 3 * time.Second
	// copyMark is on group offsets that only copy stored positions. They outlive a restore, so they are never adopted.
	copyMark = "inorder:copy"
)

// sample is a partition's offset as the broker gave it at some time.
type sample struct {
	offset int64
	at     time.Time
}

// list leaves out the partitions whose leaders do not answer.
func (m *member) list(ctx context.Context, ask func(context.Context, ...string) (kadm.ListedOffsets, error)) map[int32]sample {
	limited, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	samples, at := map[int32]sample{}, time.Now()
	listed, err := ask(limited, m.topic)
	m.warn(ctx, cmp.Or(err, listed.Error()))
	for id, o := range listed[m.topic] {
		if o.Err == nil {
			samples[id] = sample{o.Offset, at}
		}
	}
	return samples
}

// locate fills in where to read each gained partition, and starts to deliver them until stay ends.
func (m *member) locate(ctx, stay context.Context, gained map[int32]kgo.Offset) error {
	ids := slices.Sorted(maps.Keys(gained))
	topics, err := m.admin.ListTopics(ctx, m.topic)
	starts := slices.Repeat([]subscribe.Start{{From: subscribe.Group}}, len(ids))
	if err = cmp.Or(err, topics.Error()); err == nil && m.positions != nil {
		starts, err = m.positions.Load(ctx, ids, len(topics[m.topic].Partitions))
	}
	committed, groupErr := m.admin.FetchOffsets(ctx, m.group)
	if err := cmp.Or(err, groupErr, committed.Error()); err != nil {
		return err
	}
	oldest, ends := m.list(ctx, m.admin.ListStartOffsets), m.list(ctx, m.admin.ListEndOffsets)
	for i, id := range ids {
		start, from := starts[i], oldest[id]
		offset, found := committed.Lookup(m.topic, id)
		switch {
		case start.From == subscribe.Stored:
		case start.From == subscribe.Group && found && offset.At >= 0 && (m.positions == nil || offset.Metadata != copyMark):
			start.Position = subscribe.Position{Offset: offset.At, LeaderEpoch: offset.LeaderEpoch}
		case start.From == subscribe.Time:
			from = m.list(ctx, func(ctx context.Context, topic ...string) (kadm.ListedOffsets, error) {
				return m.admin.ListOffsetsAfterMilli(ctx, start.Time.UnixMilli(), topic...)
			})[id]
			fallthrough
		default:
			if from.at.IsZero() || ends[id].at.IsZero() {
				return fmt.Errorf("partition %d does not tell its offsets", id)
			}
			// With no record that late the answer is the end, perhaps past some that have arrived since.
			start.Position = subscribe.Position{Offset: min(from.offset, ends[id].offset), LeaderEpoch: -1}
		}
		starts[i].Position, starts[i].Partition = start.Position, id
	}
	for _, start := range starts {
		p := &partition{member: m, at: start.Position, end: ends[start.Partition], goal: ends[start.Partition]}
		p.check(ctx, topics[m.topic].ID, oldest[start.Partition].offset)
		gained[start.Partition] = kgo.NoResetOffset().At(p.at.Offset).WithEpoch(p.at.LeaderEpoch)
		p.start(stay)
	}
	return nil
}

// check moves a position that no longer means what it meant. If the leader is away, the client checks when it is back.
func (p *partition) check(ctx context.Context, topic kadm.TopicID, oldest int64) {
	earlier, answers := p.at.TopicID, !p.end.at.IsZero()
	if p.at.TopicID = ""; topic != (kadm.TopicID{}) {
		p.at.TopicID = topic.String()
	}
	var epochs kadm.OffsetsForLeaderEpochs
	if answers && p.at.LeaderEpoch >= 0 {
		epochs, _ = p.admin.OffsetForLeaderEpoch(ctx, kadm.OffsetForLeaderEpochRequest{p.topic: {p.at.Partition: p.at.LeaderEpoch}})
	}
	switch epoch, told := epochs[p.topic][p.at.Partition]; {
	case earlier != "" && p.at.TopicID != "" && earlier != p.at.TopicID:
		p.lose(subscribe.Recreated, oldest)
	case told && epoch.Err == nil && epoch.EndOffset >= 0 && epoch.EndOffset < p.at.Offset:
		p.lose(subscribe.Truncated, max(epoch.EndOffset, oldest))
	case answers && p.at.Offset > p.end.offset: // Nobody knows where the logs part.
		p.lose(subscribe.Truncated, oldest)
	case p.at.Offset < oldest:
		p.lose(subscribe.Expired, oldest)
	}
}

func (p *partition) lose(cause subscribe.LossCause, to int64) {
	p.config.Logger.Error("Kafka has lost records that may not have been read", "group", p.group, "topic", p.topic,
		"partition", p.at.Partition, "cause", cause, "position", p.at.Offset, "resuming", to)
	p.losses = []subscribe.Loss{{Partition: p.at.Partition, Cause: cause, From: p.at.Offset, To: to}}
	p.at.Offset, p.at.LeaderEpoch = to, -1
}

func (m *member) keepSaving(ctx context.Context) {
	for round := 0; retry.Sleep(ctx, time.Second); round++ {
		ends := m.list(ctx, m.admin.ListCommittedOffsets)
		if round%5 == 0 && len(ends) > 0 {
			m.review(ctx, len(ends))
		}
		m.saving.Lock()
		var held []*partition
		for id, p := range m.held.Range {
			p := p.(*partition)
			p.end, held = cmp.Or(ends[id.(int32)], p.end), append(held, p)
		}
		m.save(ctx, held)
		m.saving.Unlock()
	}
}

// review reads the topic's retention. It also looks for partitions that nobody has:
// a static member's return is no rebalance, though some were added while it was away.
func (m *member) review(ctx context.Context, partitions int) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	if m.positions != nil {
		m.retentionMillis.Store(min(max(number(ctx, m.admin.DescribeTopicConfigs, m.topic, "retention.ms"), 0), math.MaxInt64/int64(time.Millisecond)))
	}
	if m.config.InstanceID != "" {
		groups, _ := m.admin.DescribeGroups(ctx, m.group)
		if group := groups[m.group]; group.State == "Stable" && len(group.AssignedPartitions()[m.topic]) < partitions {
			m.client.ForceRebalance()
		}
	}
}

// release gives up partitions, once their running handlers are done or out of time.
func (m *member) release(ctx context.Context, ids []int32) {
	var released []*partition
	for _, id := range ids {
		if p, ok := m.held.LoadAndDelete(id); ok {
			released = append(released, p.(*partition))
			p.(*partition).stop()
		}
	}
	for _, p := range released {
		p.delivering.Wait()
	}
	m.saving.Lock()
	defer m.saving.Unlock()
	m.save(ctx, released)
}

// save stores positions, and then commits them to the group for other tools.
func (m *member) save(ctx context.Context, partitions []*partition) {
	var positions []subscribe.Position
	var losses []subscribe.Loss
	offsets := map[int32]kgo.EpochOffset{}
	for _, p := range partitions {
		if p.update() {
			positions, losses = append(positions, p.at), append(losses, p.losses...)
			offsets[p.at.Partition] = kgo.EpochOffset{Offset: p.at.Offset, Epoch: p.at.LeaderEpoch}
		}
	}
	limited, cancel := context.WithTimeout(ctx, 2*brokerTimeout)
	defer cancel()
	if len(positions) == 0 || m.positions != nil && m.warn(ctx, m.positions.Save(limited, positions, losses)) {
		return
	}
	for _, p := range partitions {
		if _, saved := offsets[p.at.Partition]; saved {
			p.losses = nil
		}
	}
	if m.positions != nil {
		limited = kgo.PreCommitFnContext(limited, markAsCopy)
	}
	m.client.CommitOffsetsSync(limited, map[string]map[int32]kgo.EpochOffset{m.topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, _ *kmsg.OffsetCommitResponse, err error) {
			m.warn(ctx, err)
		})
}

func markAsCopy(commit *kmsg.OffsetCommitRequest) error {
	for _, topic := range commit.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].Metadata = new(copyMark)
		}
	}
	return nil
}

// update brings the position up to date. It reports false until it is known how far behind that is.
func (p *partition) update() bool {
	if r := p.acked.Load(); r != nil {
		p.at.Offset, p.at.LeaderEpoch = r.Offset+1, r.LeaderEpoch
	}
	for _, end := range []sample{p.goal, p.end} {
		if p.at.Offset >= end.offset {
			p.readThrough, p.goal = end.at, p.end
		}
	}
	through := p.readThrough
	if r := p.awaited.Load(); r != nil && through.IsZero() { // Only for a backlog from before our time do we trust a producer's clock.
		through = r.Timestamp
	}
	p.at.End, p.at.EndAge, p.at.Retention = p.end.offset, time.Since(p.end.at), time.Duration(p.retentionMillis.Load())*time.Millisecond
	p.at.Behind = max(time.Since(through), p.at.EndAge)
	return !through.IsZero()
}
