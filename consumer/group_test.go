package consumer_test

import (
	"fmt"
	"testing"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
)

func TestConsumerThatSharedItsGroupWithAnotherDatabaseCatchesUpOnceItIsAlone(t *testing.T) {
	ours := setUp(t).topic(2)
	theirs := topic{fixtureOn(t, inordertest.NewDB(t)), ours.cluster, ours.name}
	ours.consume(ours.consumer(record))
	stop := theirs.consume(theirs.consumer(record))
	// Each round has aggregates on both partitions. Rounds go on until the group has split those.
	const orders = 20
	rounds := 0
	testharness.Eventually(t, "the other to take some of our events", func() bool {
		ours.publish(fmt.Sprint("r", rounds, "o"), orders, 1)
		rounds++
		testharness.Eventually(t, "the round", func() bool { return ours.count("effects")+theirs.count("effects") >= rounds*orders })
		return ours.count("effects") < rounds*orders
	})
	stop()
	ours.awaitCount("effects", rounds*orders)
}
