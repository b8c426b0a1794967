package admin

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// positionsPoll is the pause between two looks at a [reader].
const positionsPoll = 200 * time.Millisecond

// A reader tells when a consumer has read every record that its topics had at one moment.
type reader struct {
	admin    *Admin
	consumer string
	// began is that moment, in the database's time.
	began time.Time
	// goals has each partition's first end offset that was read after then. Later ones run away under load.
	goals map[partition]int64
}

type partition struct {
	topic  string
	number int32
}

// watchReader returns a reader whose moment is now.
func (a *Admin) watchReader(ctx context.Context, consumer string) (*reader, error) {
	r := &reader{admin: a, consumer: consumer, goals: map[partition]int64{}}
	return r, a.db.Run(ctx, store.ReadNow(&r.began))
}

// caughtUp returns whether it has, by topic.
func (r *reader) caughtUp(ctx context.Context) (map[string]bool, error) {
	positions, err := r.admin.Positions(ctx, r.consumer)
	topics := map[string]bool{}
	for _, p := range positions {
		key := partition{p.Topic, p.Partition}
		goal, known := r.goals[key]
		if p.End >= 0 && p.EndReadAt.After(r.began) && (!known || p.End < goal) {
			r.goals[key], goal, known = p.End, p.End, true
		}
		others, seen := topics[p.Topic]
		topics[p.Topic] = (others || !seen) && known && p.Offset >= goal
	}
	return topics, err
}
