package simulation

import (
	"testing"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/internal/testharness/schedule"
)

func TestNoForkStaysHidden(t *testing.T) { forks.Test(t) }

// forks has one aggregate, and takes long steps. Hiding a fork takes several faults
// in the right order, which the short steps of the other worlds reach once in a million.
var forks = schedule.Simulation[*world]{
	Steps: 40, New: newForkingWorld, Check: (*world).check, Finish: (*world).finish, Partial: true,
	Moves: []move{
		{Weight: 5, Do: func(w *world) { w.append(0, 0); w.end(true) }},
		{Weight: 4, Do: (*world).publishAll},
		{Weight: 3, Do: ofConsumer((*consumer).round)},
		{Weight: 1, Do: ofReplica((*replica).work)},
		{Weight: 3, Do: (*world).restore},
	},
	Faults: []move{
		{Weight: 2, Do: func(w *world) { w.numberAhead(); w.end(true) }},
		{Weight: 2, Do: (*world).jumpClock},
		{Weight: 2, Do: func(w *world) { w.moveToCold(0) }},
		{Weight: 2, Do: func(w *world) { w.sweep(0) }},
		{Weight: 2, Do: (*world).expireRecords},
		{Weight: 1, Do: (*world).republish},
		{Weight: 1, Do: (*world).intrude},
		{Weight: 1, Do: (*world).tendHold},
		{Weight: 1, Do: ofConsumer(func(c *consumer) { c.repair(0) })},
		{Weight: 1, Do: ofConsumer(func(c *consumer) { c.accept(0) })},
		{Weight: 1, Do: ofConsumer(func(c *consumer) { c.tendParked(0) })},
	},
}

func newForkingWorld(r *schedule.Run) *world {
	w := &world{Run: r, streams: 1, maxAttempts: 1}
	w.db, w.partitions = model.NewOutbox(&w.now, 1), 1
	w.relays, w.consumers = []*relay{{world: w}}, []*consumer{newConsumer(w, 0)}
	return w
}

func (w *world) publishAll() {
	w.now += time.Second
	w.relays[0].round()
}

func (w *world) moveToCold(shard store.Shard) {
	if w.db.Move(shard) > 0 {
		w.Saw("the published events of shard %d move to cold storage", shard)
	}
}

func (w *world) sweep(shard store.Shard) {
	if w.db.Sweep(shard) > 0 {
		w.Saw("the cold events of shard %d are swept", shard)
	}
}
