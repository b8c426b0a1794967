package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Broker is what diagnosis needs of a broker. Package kafkatopics has it for Kafka.
type Broker interface {
	// Describe describes each of the topics.
	Describe(ctx context.Context, topics []string) ([]Topic, error)
	// Read calls visit, from one goroutine, for each event that a topic holds now.
	// Payloads may be left out.
	Read(ctx context.Context, topic string, visit func(outbox.Event)) error
}

// Topic is the settings of a topic that bear on inorder's promises.
type Topic struct {
	Name string
	// Err is why it cannot be used, if so.
	Err                                  error
	MaxMessageBytes, Replicas, MinInSync int
	Compacted, UncleanElection           bool
	// SettingsErr is why its settings could not be read, if so. Then only Replicas is known.
	SettingsErr error
}

// unseen is a run of versions, and which of them the topic has yet to show.
type unseen struct {
	from int64
	seen []bool
}

func (u unseen) next() int64 { return u.from + int64(len(u.seen)) }

// findAbsent lists what is under the cursors before it reads the topics, so
// that events published meanwhile make no difference.
func (a *Admin) findAbsent(ctx context.Context, db *store.Store, r Reconciliation, result *Reconciled, progress func()) error {
	policy, err := a.policyWith(ctx, r.Topics)
	if err != nil {
		return err
	}
	owed := map[string]map[outbox.Aggregate][]unseen{}
	err = db.WalkPublished(ctx, store.Selection{Since: r.Since}, false, func(rows []*store.Row) error {
		for _, row := range rows {
			topic := policy.Topics.Topic(row.Aggregate.Type)
			if owed[topic] == nil {
				owed[topic] = map[outbox.Aggregate][]unseen{}
			}
			runs := owed[topic][row.Aggregate]
			if len(runs) == 0 || runs[len(runs)-1].next() != row.Version {
				runs = append(runs, unseen{from: row.Version})
				owed[topic][row.Aggregate] = runs
			}
			last := &runs[len(runs)-1]
			last.seen = append(last.seen, false)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(owed)) {
		err := r.Broker.Read(ctx, topic, func(e outbox.Event) {
			runs := owed[topic][e.Aggregate]
			after, _ := slices.BinarySearchFunc(runs, e.Version+1, func(u unseen, version int64) int { return int(u.from - version) })
			if after > 0 && e.Version < runs[after-1].next() {
				runs[after-1].seen[e.Version-runs[after-1].from] = true
			}
			result.Records++
			progress()
		})
		if err != nil {
			return fmt.Errorf("read topic %s: %w", topic, err)
		}
		a.countAbsent(topic, owed[topic], result)
	}
	progress()
	return nil
}

func (a *Admin) countAbsent(topic string, owed map[outbox.Aggregate][]unseen, result *Reconciled) {
	for aggregate, runs := range owed {
		for _, run := range runs {
			for i, seen := range run.seen {
				if result.Published++; seen {
					continue
				}
				if result.Absent++; result.Absent <= examples {
					result.Findings = append(result.Findings, NewFinding("absent",
						fmt.Sprintf("version %d of %s is under its cursor, and not in topic %s", run.from+int64(i), aggregate, topic),
						a.runOn(aggregate, "", "republish")))
				}
			}
		}
	}
}
