package watermillkafka_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/bridge/watermillkafka"
)

func Example() {
	cluster := kfake.MustCluster(kfake.SeedTopics(3, "order"))
	defer cluster.Close()
	brokers := cluster.ListenAddrs()

	publisher, err := watermillkafka.NewPublisher(watermillkafka.Config{Brokers: brokers})
	if err != nil {
		log.Panic(err)
	}
	defer publisher.Close()
	subscriber, err := watermillkafka.NewSubscriber(watermillkafka.Config{Brokers: brokers}, "billing")
	if err != nil {
		log.Panic(err)
	}
	defer subscriber.Close()

	if err := publisher.Publish("order", message.NewMessage("1", []byte("placed"))); err != nil {
		log.Panic(err)
	}
	messages, err := subscriber.Subscribe(context.Background(), "order")
	if err != nil {
		log.Panic(err)
	}
	msg := <-messages
	fmt.Println(string(msg.Payload))
	msg.Ack()
	// Output: placed
}
