package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	admin, ids := kadm.NewClient(m.client), slices.Sorted(maps.Keys(gained))
	topics, topicErr := admin.ListTopics(ctx, m.topic)
	committed, err := admin.FetchOffsets(ctx, m.group)
	starts := slices.Repeat([]subscribe.Start{{From: subscribe.Group}}, len(ids))
	if err = cmp.Or(topicErr, topics.Error(), err, committed.Error()); err == nil && m.positions != nil {
		starts, err = m.positions.Load(ctx, ids, len(topics[m.topic].Partitions))
	}
	if err != nil {
		return err
	}
	oldest, ends := m.list(ctx, admin.ListStartOffsets), m.list(ctx, admin.ListEndOffsets)
	var located []*partition
	for i, start := range starts {
		id, at := ids[i], start.Position
		first, end := oldest[id], ends[id]
		known := !first.at.IsZero() && !end.at.IsZero() // If not, the client checks a position when the leader is back.
		if c, ok := committed.Lookup(m.topic, id); start.From == subscribe.Group && ok && c.At >= 0 && (m.positions == nil || c.Metadata != copyMark) {
			at = subscribe.Position{Offset: c.At, LeaderEpoch: c.LeaderEpoch}
		} else if start.From != subscribe.Stored {
			from := first
			if start.From == subscribe.Time {
				from = m.list(ctx, func(ctx context.Context, topic ...string) (kadm.ListedOffsets, error) {
					return admin.ListOffsetsAfterMilli(ctx, start.Time.UnixMilli(), topic...)
				})[id]
			}
			if at = (subscribe.Position{Offset: min(from.offset, end.offset), LeaderEpoch: -1}); !known || from.at.IsZero() {
				return fmt.Errorf("partition %d does not tell its offsets", id)
			}
		}

		p := &partition{member: m, end: end, goal: end, at: subscribe.Position{Partition: id, Offset: at.Offset, LeaderEpoch: at.LeaderEpoch}}
		if topic := topics[m.topic].ID; topic != (kadm.TopicID{}) {
			p.at.TopicID = topic.String()
		}
		var epochs kadm.OffsetsForLeaderEpochs
		if known && at.LeaderEpoch >= 0 {
			epochs, _ = admin.OffsetForLeaderEpoch(ctx, kadm.OffsetForLeaderEpochRequest{m.topic: {id: at.LeaderEpoch}})
		}
		switch epoch, told := epochs[m.topic][id]; {
		case at.TopicID != "" && p.at.TopicID != "" && at.TopicID != p.at.TopicID:
			p.lose(subscribe.Recreated, first.offset)
		case told && epoch.Err == nil && epoch.EndOffset >= 0 && epoch.EndOffset < at.Offset:
			p.lose(subscribe.Truncated, max(epoch.EndOffset, first.offset))
		case known && at.Offset > end.offset: // Nobody knows where the logs part.
			p.lose(subscribe.Truncated, first.offset)
		case at.Offset < first.offset:
			p.lose(subscribe.Expired, first.offset)
		}
		located = append(located, p)
	}
	for _, p := range located {
		gained[p.at.Partition] = kgo.NoResetOffset().At(p.at.Offset).WithEpoch(p.at.LeaderEpoch)
		p.start(stay)
	}
	return nil
}

func (p *partition) lose(cause subscribe.LossCause, to int64) {
	p.config.Logger.Error("Kafka has lost records that may not have been read", "group", p.group, "topic", p.topic,
		"partition", p.at.Partition, "cause", cause, "position", p.at.Offset, "resuming", to)
	p.losses = []subscribe.Loss{{Partition: p.at.Partition, Cause: cause, From: p.at.Offset, To: to}}
	p.at.Offset, p.at.LeaderEpoch = to, -1
}

func (m *member) keepSaving(ctx context.Context) {
	for round, admin := 0, kadm.NewClient(m.client); retry.Sleep(ctx, time.Second); round++ {
		ends := m.list(ctx, admin.ListCommittedOffsets)
		if m.config.InstanceID != "" && round%5 == 0 && len(ends) > 0 { // Its return is no rebalance, though partitions were added meanwhile.
			groups, _ := admin.DescribeGroups(ctx, m.group)
			if group := groups[m.group]; group.State == "Stable" && len(group.AssignedPartitions()[m.topic]) < len(ends) {
				m.client.ForceRebalance()
			}
		}
		m.saving.Lock()
		if round%15 == 0 {
			m.retention = time.Duration(min(max(number(ctx, admin.DescribeTopicConfigs, m.topic, "retention.ms"), 0), 1<<43)) * time.Millisecond
		}
		var held []*partition
		for id, p := range m.held.Range {
			p := p.(*partition)
			p.end, held = cmp.Or(ends[id.(int32)], p.end), append(held, p)
		}
		m.save(ctx, held)
		m.saving.Unlock()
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
	m.client.CommitOffsetsSync(kgo.PreCommitFnContext(limited, func(commit *kmsg.OffsetCommitRequest) error {
		for i := 0; m.positions != nil && len(commit.Topics) > 0 && i < len(commit.Topics[0].Partitions); i++ {
			commit.Topics[0].Partitions[i].Metadata = new(copyMark)
		}
		return nil
	}), map[string]map[int32]kgo.EpochOffset{m.topic: offsets}, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, _ *kmsg.OffsetCommitResponse, err error) {
		m.warn(ctx, err)
	})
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
	p.at.End, p.at.EndAge, p.at.Retention = p.end.offset, time.Since(p.end.at), p.retention
	p.at.Behind = max(time.Since(through), p.at.EndAge)
	return !through.IsZero()
}
