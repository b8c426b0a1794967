// Package subscribe is the contract between a consumer and a broker's subscriber
// that can read from positions kept in the consumer's own database. Then a
// restored database rewinds its reading, and no record goes missing unseen.
//
// Any other Watermill subscriber works with a consumer too, without positions.
package subscribe

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Member is a Watermill subscriber that shares a topic's records with the others of its group.
type Member interface {
	Group() string
}

// Source is a Watermill subscriber that can read from stored positions.
type Source interface {
	Member
	// SubscribeFrom is Subscribe for a consumer, which keeps order itself: many
	// messages of a partition may be in flight. Once ctx ends it delivers no more,
	// saves the positions, and closes the channel.
	SubscribeFrom(ctx context.Context, topic string, positions Positions) (<-chan *message.Message, error)
}

// Positions keeps one consumer's positions in one topic. It is safe for concurrent
// use. After an error, try again: if the positions no longer hold, the consumer
// ends the subscription and begins another.
type Positions interface {
	// Load returns where to read each of the given partitions from, in their
	// order. Call it whenever partitions are gained. total is how many the topic
	// has, so that one which nobody reads is noticed.
	Load(ctx context.Context, partitions []int32, total int) ([]Start, error)
	// Save stores positions, and the losses that they pass, together. Call it about
	// once a second for every partition that is held, even an idle one, and before
	// a partition is given up.
	Save(ctx context.Context, positions []Position, losses []Loss) error
}

// Start says where to begin reading a partition.
type Start struct {
	// Position is the stored one, if From is [Stored]. Its Partition is always set.
	Position
	From Origin
	// Time is set if From is [Time].
	Time time.Time
}

// Origin is a kind of [Start].
type Origin int

const (
	// Oldest is the oldest record that the partition has.
	Oldest Origin = iota
	// Stored is Start.Position.
	Stored
	// Group is the group's committed offset, or else the oldest record. An offset
	// that a Source committed does not count: the database that it spoke for is not this one.
	Group
	// Time is the first record at or after Start.Time, or else the end.
	Time
)

// Position is how far a partition has been read.
type Position struct {
	Partition int32
	// TopicID tells a topic from an earlier one of its name. It is empty if the broker has none.
	TopicID string
	// Offset is the next record's: all below it are acked. LeaderEpoch is that of
	// the record before, or -1 if unknown.
	Offset      int64
	LeaderEpoch int32

	// End is the offset after the partition's last record, as it was EndAge ago.
	End    int64
	EndAge time.Duration
	// Behind says that every record which reached the partition longer ago than
	// this is acked. It keeps growing while the broker cannot be reached.
	Behind time.Duration
	// Retention is how long the topic keeps records. It is zero if that is unknown, or for ever.
	Retention time.Duration
}

// Loss is records that a consumer had not read, and no longer can.
type Loss struct {
	Partition int32
	Cause     LossCause
	// From is the position that was given up, and To is where reading went on.
	From, To int64
}

// LossCause says how records were lost.
type LossCause string

const (
	// Expired records were deleted, by the topic's retention or by hand.
	Expired LossCause = "expired"
	// Truncated records were lost by the broker, as in an unclean election.
	Truncated LossCause = "truncated"
	// Recreated means that the topic was deleted and made again.
	Recreated LossCause = "recreated"
)
