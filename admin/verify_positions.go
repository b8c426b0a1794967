package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
)

// A doubt is why events of a topic may still be on their way.
type doubt struct {
	why string
	// lasting means that no wait would settle it.
	lasting bool
}

const (
	positionsPoll = 200 * time.Millisecond
	// blindWait lets a subscriber without positions, if it keeps up, apply what was on its way.
	blindWait = 2 * time.Second
)

// awaitPositions waits until the consumer has read all that was published when
// the producer's cursors were read, and leaves a doubt for each topic where it has not.
//
// The broker had confirmed every version under those cursors, so each lies
// below any end offset that was read afterwards.
func (v *verifier) awaitPositions(ctx context.Context) error {
	if err := v.consumer.db.Run(ctx, store.ReadNow(&v.began)); err != nil {
		return err
	}
	type partition struct {
		topic  string
		number int32
	}
	goals := map[partition]int64{} // The first such end offset, since later ones run away under load.
	for started := time.Now(); ; {
		positions, err := v.consumer.Positions(ctx, v.Consumer)
		if err != nil {
			return err
		}
		caughtUp := map[string]bool{}
		for _, p := range positions {
			key := partition{p.Topic, p.Partition}
			goal, known := goals[key]
			if p.End >= 0 && p.EndReadAt.After(v.began) && (!known || p.End < goal) {
				goals[key], goal, known = p.End, p.End, true
			}
			others, seen := caughtUp[p.Topic]
			caughtUp[p.Topic] = (others || !seen) && known && p.Offset >= goal
		}
		if wait := v.doubt(caughtUp); time.Since(started) >= wait {
			return nil
		}
		if !retry.Sleep(ctx, positionsPoll) {
			return ctx.Err()
		}
	}
}

// doubt sets the doubts, and returns how long they are worth waiting for.
func (v *verifier) doubt(caughtUp map[string]bool) (wait time.Duration) {
	v.doubts = map[string]doubt{}
	for _, aggregateType := range v.result.Types {
		topic := v.policy.Topics.Topic(aggregateType)
		switch r, reads := v.reading(topic); {
		case !reads:
			v.doubts[topic] = doubt{"the consumer has never subscribed to it; --repair fetches these events all the same", true}
		case !r.Positioned:
			v.doubts[topic] = doubt{"its subscriber keeps no positions; --repair fetches these events all the same, and none is applied twice", true}
			wait = max(wait, min(blindWait, v.Patience))
		case caughtUp[topic]:
		case r.Replicas == 0:
			v.doubts[topic] = doubt{why: "no replica reads it; start one, and run this again"}
		default:
			v.doubts[topic] = doubt{why: fmt.Sprintf("the consumer did not catch up within %v; run this again once it has", v.Patience)}
			wait = v.Patience
		}
	}
	return wait
}
