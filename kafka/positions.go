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

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/subscribe"
)

const (
	brokerTimeout = 3 * time.Second
	// copyMark is on group offsets that only copy stored positions. They outlive a restore, so they are never adopted.
	copyMark = "inorder:copy"
)

// list leaves out the partitions whose leaders do not answer.
func (m *member) list(ctx context.Context, ask func(context.Context, ...string) (kadm.ListedOffsets, error)) map[int32]cursor.Sample {
	limited, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	samples, at := map[int32]cursor.Sample{}, time.Now()
	listed, err := ask(limited, m.topic)
	m.warn(ctx, cmp.Or(err, listed.Error()))
	for id, o := range listed[m.topic] {
		if o.Err == nil {
			samples[id] = cursor.Sample{Offset: o.Offset, At: at}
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
	located := make([]cursor.Partition, len(ids))
	for i, id := range ids {
		log := cursor.Log{Oldest: oldest[id], End: ends[id]}
		if topic := topics[m.topic].ID; topic != (kadm.TopicID{}) {
			log.TopicID = topic.String()
		}
		if offset, found := committed.Lookup(m.topic, id); found && offset.At >= 0 && (m.positions == nil || offset.Metadata != copyMark) {
			log.Group = &subscribe.Position{Offset: offset.At, LeaderEpoch: offset.LeaderEpoch}
		}
		if starts[i].From == subscribe.Time {
			log.AtTime = m.list(ctx, func(ctx context.Context, topic ...string) (kadm.ListedOffsets, error) {
				return m.admin.ListOffsetsAfterMilli(ctx, starts[i].Time.UnixMilli(), topic...)
			})[id]
		}
		at, known := log.Begin(starts[i])
		if !known {
			return fmt.Errorf("partition %d does not tell its offsets", id)
		}
		if at.Partition = id; log.End.Given() && at.LeaderEpoch >= 0 { // If the leader is away, the client checks when it is back.
			epochs, _ := m.admin.OffsetForLeaderEpoch(ctx, kadm.OffsetForLeaderEpochRequest{m.topic: {id: at.LeaderEpoch}})
			if epoch, told := epochs[m.topic][id]; told && epoch.Err == nil && epoch.EndOffset >= 0 {
				log.EpochEnd = cursor.Sample{Offset: epoch.EndOffset, At: time.Now()}
			}
		}
		located[i] = log.Check(at)
	}
	for _, at := range located {
		for _, loss := range at.Losses {
			m.config.Logger.Error("Kafka has lost records that may not have been read", "group", m.group, "topic", m.topic,
				"partition", at.Partition, "cause", loss.Cause, "position", loss.From, "resuming", loss.To)
		}
		gained[at.Partition] = kgo.NoResetOffset().At(at.Offset).WithEpoch(at.LeaderEpoch)
		(&partition{member: m, at: at}).start(stay)
	}
	return nil
}

func (m *member) keepSaving(ctx context.Context) {
	for round := 0; retry.Sleep(ctx, time.Second); round++ {
		ends := m.list(ctx, m.admin.ListEndOffsets) // Records behind an open transaction count as unread.
		if round%5 == 0 && len(ends) > 0 {
			m.review(ctx, len(ends))
		}
		m.saving.Lock()
		var held []*partition
		for id, p := range m.held.Range {
			p := p.(*partition)
			p.at.LatestEnd, held = cmp.Or(ends[id.(int32)], p.at.LatestEnd), append(held, p)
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
			positions, losses = append(positions, p.at.Position), append(losses, p.at.Losses...)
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
			p.at.Losses = nil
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
	p.at.Retention = time.Duration(p.retentionMillis.Load()) * time.Millisecond
	return p.at.Measure(time.Now(), cmp.Or(p.awaited.Load(), &kgo.Record{}).Timestamp)
}
