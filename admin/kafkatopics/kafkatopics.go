// Package kafkatopics lets package admin look at Kafka's topics.
package kafkatopics

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/kafkarecord"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

// New returns an [admin.Broker] that connects for each call. It creates no
// topic and joins no consumer group.
func New(config kafka.Config) admin.Broker { return cluster{config} }

type cluster struct{ config kafka.Config }

// An operator is waiting, so a broker that fails is not asked for long.
var fewRetries = kgo.RequestRetries(3)

func (c cluster) Describe(ctx context.Context, names []string) ([]admin.Topic, error) {
	client, err := c.config.Client(fewRetries)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	// Not through kadm, where one forbidden topic fails them all.
	request := kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, len(names))}
	for i := range names {
		request.Topics[i].Topic = &names[i]
	}
	metadata, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	topics := make([]admin.Topic, len(metadata.Topics))
	for i, described := range metadata.Topics {
		t := &topics[i]
		if t.Name, t.Err = *described.Topic, kerr.ErrorForCode(described.ErrorCode); t.Err != nil {
			continue
		}
		for j, partition := range described.Partitions {
			if j == 0 || len(partition.Replicas) < t.Replicas {
				t.Replicas = len(partition.Replicas)
			}
		}
		t.SettingsErr = readSettings(ctx, client, t)
	}
	slices.SortFunc(topics, func(a, b admin.Topic) int { return strings.Compare(a.Name, b.Name) })
	return topics, nil
}

func readSettings(ctx context.Context, client *kgo.Client, t *admin.Topic) error {
	resources, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, t.Name)
	resource, missing := resources.On(t.Name, nil)
	if err := cmp.Or(err, missing, resource.Err); err != nil {
		return err
	}
	settings := map[string]string{}
	for _, entry := range resource.Configs {
		settings[entry.Key] = entry.MaybeValue()
	}
	// A setting that is not reported reads as 0, and so is pointed out.
	t.MaxMessageBytes, _ = strconv.Atoi(settings["max.message.bytes"])
	t.MinInSync, _ = strconv.Atoi(settings["min.insync.replicas"])
	t.Compacted = strings.Contains(settings["cleanup.policy"], "compact")
	t.UncleanElection = settings["unclean.leader.election.enable"] == "true"
	return nil
}

func (c cluster) Read(ctx context.Context, topic string, visit func(outbox.Event)) error {
	// Another producer's open transaction must not hide our events, and its marker may be a partition's last offset.
	client, err := c.config.Client(fewRetries, kgo.FetchIsolationLevel(kgo.ReadUncommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	starts, err := kadm.NewClient(client).ListStartOffsets(ctx, topic)
	if err := cmp.Or(err, starts.Error()); err != nil {
		return err
	}
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err := cmp.Or(err, ends.Error()); err != nil {
		return err
	}
	unread := ends[topic]
	maps.DeleteFunc(unread, func(id int32, end kadm.ListedOffset) bool { return end.Offset <= starts[topic][id].Offset })
	client.AddConsumeTopics(topic)
	for len(unread) > 0 {
		limited, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the broker has sent nothing for a minute"))
		fetches := client.PollFetches(limited)
		err := cmp.Or(context.Cause(limited), fetches.Err())
		if cancel(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset+1 >= unread[record.Partition].Offset {
				delete(unread, record.Partition)
			}
			if event, err := outbox.FromMessage(kafkarecord.Message(record)); err == nil { // Others may share the topic.
				visit(event)
			}
		}
	}
	return nil
}
