package rig

import (
	"hash/maphash"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// Audit is what a run must have published.
type Audit struct {
	Events       int
	PayloadBytes int
	// Earlier is how many versions of each aggregate were published before the run.
	Earlier int64
	// Ordered asks that first appearances be in version order.
	Ordered bool
}

// Audit reads the topics back, fails the run unless they hold what they must,
// and returns the number of duplicates.
func (t *Topics) Audit(want Audit) (duplicates int) {
	tally := newTally(want)
	for _, topic := range t.Names {
		Check(testharness.ClusterAt(t.Brokers...).ReadTopic(t.run.Ctx, topic, tally.add))
	}
	tally.check()
	return tally.duplicates
}

// eventKey holds a hash of the aggregate, to keep millions of them cheap.
type eventKey struct {
	aggregate uint64
	version   int64
}

type tally struct {
	want                             Audit
	seed                             maphash.Seed
	seen                             map[eventKey]bool
	duplicates, overtakes, misshapen int
}

func newTally(want Audit) *tally {
	return &tally{want: want, seed: maphash.MakeSeed(), seen: make(map[eventKey]bool, want.Events)}
}

func (t *tally) add(record *kgo.Record) {
	event := eventKey{aggregate: maphash.Bytes(t.seed, record.Key)}
	for _, header := range record.Headers {
		if header.Key == outbox.HeaderVersion {
			event.version, _ = strconv.ParseInt(string(header.Value), 10, 64) // Zero is refused below.
		}
	}
	switch {
	case event.version <= t.want.Earlier || len(record.Value) != t.want.PayloadBytes:
		t.misshapen++
	case t.seen[event]:
		t.duplicates++
	case t.want.Ordered && event.version > t.want.Earlier+1 && !t.seen[eventKey{event.aggregate, event.version - 1}]:
		t.overtakes++
	}
	t.seen[event] = true
}

func (t *tally) check() {
	Expect(len(t.seen) == t.want.Events && t.overtakes+t.misshapen == 0,
		"the broker has %d of %d events; %d overtook their predecessor, %d are misshapen, %d came twice",
		len(t.seen), t.want.Events, t.overtakes, t.misshapen, t.duplicates)
}
