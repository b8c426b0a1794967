package kafkatopics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/admin/kafkatopics"
	"github.com/inorder/inorder/kafka"
)

func ExampleNew() {
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "order"))
	defer cluster.Close()

	broker := kafkatopics.New(kafka.Config{Brokers: cluster.ListenAddrs()})
	topics, err := broker.Describe(context.Background(), []string{"order"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(topics[0].Name, "has", topics[0].Replicas, "replica")
	// Output: order has 1 replica
}
