package peer

import (
	"slices"
	"time"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/outbox"
)

// OneAckPerEvent is the limit for one aggregate: events that are already in
// memory, each sent by our publisher as soon as the one before is confirmed.
func OneAckPerEvent(shape rig.Shape, ackDelay time.Duration) func(*rig.Run) {
	return func(r *rig.Run) {
		shape := r.Scaled(shape)
		db, topics := r.Database(queueTable.Empty()), r.Topics(1, ackDelay)
		send, events := OurClient(r, topics.Brokers), slices.Collect(shape.All())
		cost := r.Timed(db, func(func()) {
			for _, event := range events {
				rig.Check(send(r.Ctx, []outbox.Event{event}))
			}
		})
		topics.Audit(rig.Audit{Events: shape.Events, PayloadBytes: shape.PayloadBytes, Ordered: true})
		r.Report(report.Sample{rig.Rate: cost.PerSecond(shape.Events)})
	}
}
