package cursor

import (
	"time"

	"github.com/inorder/inorder/subscribe"
)

// Sample is an offset of a partition, and when the broker gave it. The zero value is no answer.
type Sample struct {
	Offset int64
	At     time.Time
}

// Given reports whether the broker answered.
func (s Sample) Given() bool { return !s.At.IsZero() }

// Log is what a broker says of a partition that a subscriber has gained.
type Log struct {
	// TopicID is empty if the broker has none.
	TopicID     string
	Oldest, End Sample
	// Group is the group's offset, if it has one that may be adopted.
	Group *subscribe.Position
	// AtTime is the first record of a start from a time.
	AtTime Sample
	// EpochEnd is where the leader epoch of the position's last record ends.
	EpochEnd Sample
}

// Begin returns the position that a start stands for, or false if the broker has not said enough.
func (l Log) Begin(start subscribe.Start) (subscribe.Position, bool) {
	from := l.Oldest
	switch {
	case start.From == subscribe.Stored:
		return start.Position, true
	case start.From == subscribe.Group && l.Group != nil:
		return *l.Group, true
	case start.From == subscribe.Time:
		from = l.AtTime
	}
	// With no record that late the answer is the end, perhaps past some that have arrived since.
	return subscribe.Position{Offset: min(from.Offset, l.End.Offset), LeaderEpoch: -1}, from.Given() && l.End.Given()
}

// Check returns the partition, to be read from the position if that still means
// what it meant. Otherwise it has a loss, and is read from the first record that may be unread.
func (l Log) Check(at subscribe.Position) Partition {
	p := Partition{Position: at, LatestEnd: l.End, goal: l.End}
	p.TopicID = l.TopicID
	switch oldest := l.Oldest.Offset; {
	case at.TopicID != "" && l.TopicID != "" && at.TopicID != l.TopicID:
		p.lose(subscribe.Recreated, oldest)
	case l.EpochEnd.Given() && l.EpochEnd.Offset < at.Offset:
		p.lose(subscribe.Truncated, max(l.EpochEnd.Offset, oldest))
	case l.End.Given() && at.Offset > l.End.Offset: // Nobody knows where the logs part.
		p.lose(subscribe.Truncated, oldest)
	case at.Offset < oldest:
		p.lose(subscribe.Expired, oldest)
	}
	return p
}

// Partition is how far a subscriber has read a partition, and how far behind that is.
type Partition struct {
	subscribe.Position
	// Losses stay until they are saved.
	Losses    []subscribe.Loss
	LatestEnd Sample

	// goal is an earlier end that is still to be reached, and readThrough is when the last that was reached was sampled.
	goal        Sample
	readThrough time.Time
}

func (p *Partition) lose(cause subscribe.LossCause, to int64) {
	p.Losses = []subscribe.Loss{{Partition: p.Partition, Cause: cause, From: p.Offset, To: to}}
	p.Offset, p.LeaderEpoch = to, -1
}

// Measure fills in the position's end and how far behind it is, or reports that this is not known yet.
// awaited is the timestamp of the oldest record that is not acked, if one has been read.
func (p *Partition) Measure(now, awaited time.Time) bool {
	for _, end := range []Sample{p.goal, p.LatestEnd} {
		if p.Offset >= end.Offset {
			p.readThrough, p.goal = end.At, p.LatestEnd
		}
	}
	through := p.readThrough
	if through.IsZero() { // Only for a backlog from before our time do we trust a producer's clock.
		through = awaited
	}
	p.End, p.EndAge = p.LatestEnd.Offset, now.Sub(p.LatestEnd.At)
	p.Behind = max(now.Sub(through), p.EndAge)
	return !through.IsZero()
}
