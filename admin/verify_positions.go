package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/retry"
)

// A doubt is why events of a topic may still be on their way.
type doubt struct {
	why string
	// lasting means that no wait would settle it.
	lasting bool
}

// blindWait lets a subscriber without positions, if it keeps up, apply what was on its way.
const blindWait = 2 * time.Second

// awaitPositions waits until the consumer has read all that was published when
// the producer's cursors were read, and leaves a doubt for each topic where it has not.
//
// The broker had confirmed every version under those cursors, so each lies
// below any end offset that was read afterwards.
func (v *verifier) awaitPositions(ctx context.Context) error {
	reader, err := v.consumer.watchReader(ctx, v.Consumer)
	if err != nil {
		return err
	}
	v.began = reader.began
	for started := time.Now(); ; {
		caughtUp, err := reader.caughtUp(ctx)
		if err != nil {
			return err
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
