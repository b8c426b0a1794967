package testharness

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/retry"
)

// keepJoinersAlive makes kfake treat a member that waits to join as Kafka does. kfake lets its session run out and
// never answers its request, which then hangs for the whole rebalance timeout and more.
func (c *Cluster) keepJoinersAlive(ctx context.Context) {
	generations := map[string]int32{} // By member. Control functions run one at a time.
	c.Fake.ControlKey(kmsg.SyncGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		sync := request.(*kmsg.SyncGroupRequest)
		generations[sync.MemberID] = sync.Generation
		return nil, nil, false
	})
	c.Fake.ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		join := request.(*kmsg.JoinGroupRequest)
		if generation, ok := generations[join.MemberID]; ok {
			go c.beatWhileRebalancing(ctx, kmsg.HeartbeatRequest{Group: join.Group, MemberID: join.MemberID, Generation: generation})
		}
		return nil, nil, false
	})
}

func (c *Cluster) beatWhileRebalancing(ctx context.Context, beat kmsg.HeartbeatRequest) {
	client, err := c.client()
	if err != nil {
		return
	}
	defer client.Close()
	for retry.Sleep(ctx, time.Second) {
		if answer, err := beat.RequestWith(ctx, client); err != nil || answer.ErrorCode != kerr.RebalanceInProgress.Code {
			return
		}
	}
}
