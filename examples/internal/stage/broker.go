package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/kafkarecord"
	"github.com/inorder/inorder/internal/testharness/tether"
	"github.com/inorder/inorder/outbox"
)

// ReadTopic returns the events in a topic, each partition's in order.
func (s *Stage) ReadTopic(ctx context.Context, topic string) (events []outbox.Event, err error) {
	var malformed error
	err = s.Kafka.ReadTopic(ctx, topic, func(record *kgo.Record) {
		event, err := outbox.FromMessage(kafkarecord.Message(record))
		events, malformed = append(events, event), cmp.Or(malformed, err)
	})
	if err := cmp.Or(err, malformed); err != nil {
		return nil, fmt.Errorf("read topic %s: %w", topic, err)
	}
	return events, nil
}

// groups returns the run's consumer groups.
func (s *Stage) groups(ctx context.Context) ([]string, error) {
	listed, err := s.admin.ListGroups(ctx)
	return slices.DeleteFunc(listed.Groups(), func(group string) bool { return !strings.HasPrefix(group, s.Name) }), err
}

// HasRead reports whether a group has acked every record of a topic, duplicates included.
func (s *Stage) HasRead(ctx context.Context, group, topic string) (bool, error) {
	ends, err := s.admin.ListEndOffsets(ctx, topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return false, err
	}
	acked, err := s.admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return false, nil
	}
	for partition, end := range ends[topic] {
		if acked[topic][partition].At < end.Offset && end.Offset > 0 {
			return false, err
		}
	}
	return err == nil, err
}

// deleteTopic waits for the topic to go, since brokers learn of that only after the controller has answered.
func (s *Stage) deleteTopic(ctx context.Context, topic string) error {
	_, err := s.admin.DeleteTopic(ctx, topic)
	if err == nil {
		err = tether.Poll(ctx, func() (bool, error) {
			topics, err := s.admin.ListTopics(ctx, topic)
			return !topics.Has(topic), err
		})
	}
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("delete topic %s: %w", topic, err)
	}
	return nil
}

// deleteGroups deletes the run's consumer groups. Killed members never left theirs, so it evicts them first.
func (s *Stage) deleteGroups(ctx context.Context) error {
	err := tether.Poll(ctx, func() (bool, error) {
		groups, err := s.groups(ctx)
		for _, group := range groups {
			s.evict(ctx, group)
			if _, err := s.admin.DeleteGroup(ctx, group); err != nil && !errors.Is(err, kerr.NonEmptyGroup) && !errors.Is(err, kerr.GroupIDNotFound) {
				return false, err
			}
		}
		return len(groups) == 0, err
	})
	if err != nil {
		return fmt.Errorf("delete consumer groups %s*: %w", s.Name, err)
	}
	return nil
}

// evict removes a group's static members. Failing that, they time out.
func (s *Stage) evict(ctx context.Context, group string) {
	described, _ := s.admin.DescribeGroups(ctx, group)
	for _, member := range described[group].Members {
		if member.InstanceID != nil {
			_, _ = s.admin.LeaveGroup(ctx, kadm.LeaveGroup(group).InstanceIDs(*member.InstanceID))
		}
	}
}
