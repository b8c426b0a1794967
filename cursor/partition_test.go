package cursor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/subscribe"
)

func sampled(offset int64, second int64) cursor.Sample {
	return cursor.Sample{Offset: offset, At: time.Unix(second, 0)}
}

func TestWhereAPartitionIsReadFromAndWhatWasLost(t *testing.T) {
	stored := func(offset int64, topicID string) subscribe.Start {
		return subscribe.Start{From: subscribe.Stored, Position: subscribe.Position{Offset: offset, TopicID: topicID}}
	}
	group, since := subscribe.Start{From: subscribe.Group}, subscribe.Start{From: subscribe.Time}
	for name, c := range map[string]struct {
		start  subscribe.Start
		change func(*cursor.Log)
		want   string
	}{
		"new":                      {want: "from 10"},
		"new, with no leader":      {change: func(l *cursor.Log) { *l = cursor.Log{} }, want: "unknown"},
		"the group's":              {group, func(l *cursor.Log) { l.Group = &subscribe.Position{Offset: 14} }, "from 14"},
		"the group has none":       {group, nil, "from 10"},
		"a time":                   {since, func(l *cursor.Log) { l.AtTime = sampled(17, 1) }, "from 17"},
		"a time after all records": {since, func(l *cursor.Log) { l.AtTime = sampled(23, 2) }, "from 20"},
		"stored":                   {stored(15, "one"), nil, "from 15"},
		"stored, with no leader":   {stored(15, "one"), func(l *cursor.Log) { *l = cursor.Log{} }, "from 15"},
		"below the oldest":         {stored(4, "one"), nil, "from 10, expired at 4"},
		"past the end":             {stored(25, "one"), nil, "from 10, truncated at 25"},
		"past its epoch's end":     {stored(15, "one"), func(l *cursor.Log) { l.EpochEnd = sampled(12, 1) }, "from 12, truncated at 15"},
		"of another topic":         {stored(15, "other"), nil, "from 10, recreated at 15"},
	} {
		log, got := cursor.Log{TopicID: "one", Oldest: sampled(10, 1), End: sampled(20, 1)}, "unknown"
		if c.change != nil {
			c.change(&log)
		}
		if at, known := log.Begin(c.start); known {
			p := log.Check(at)
			got = fmt.Sprint("from ", p.Offset)
			for _, loss := range p.Losses {
				got += fmt.Sprintf(", %s at %d", loss.Cause, loss.From)
			}
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestAPartitionIsBehindSinceTheLastEndThatItReached(t *testing.T) {
	p := cursor.Log{End: sampled(5, 100)}.Check(subscribe.Position{})
	if p.Measure(time.Unix(100, 0), time.Time{}) {
		t.Error("a backlog was dated before any of it was read")
	}
	for _, step := range []struct {
		story               string
		now, offset, behind int64
		end                 cursor.Sample
	}{
		{"the first backlog goes by its timestamps", 101, 0, 61, sampled(7, 101)},
		{"past the first end, they no longer count", 102, 6, 2, sampled(9, 102)},
		{"with no progress, it grows", 110, 6, 10, sampled(30, 110)},
		{"an end is reached, though not the latest", 111, 9, 9, sampled(31, 111)},
		{"all is read", 112, 31, 0, sampled(31, 112)},
		{"the broker is away", 150, 31, 38, sampled(31, 112)},
	} {
		p.Offset, p.LatestEnd = step.offset, step.end
		if !p.Measure(time.Unix(step.now, 0), time.Unix(40, 0)) || p.Behind != time.Duration(step.behind)*time.Second {
			t.Errorf("%s: %v behind, want %d s", step.story, p.Behind, step.behind)
		}
	}
}
