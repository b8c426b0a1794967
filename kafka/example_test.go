package kafka_test

import (
	"context"
	"fmt"
	"log"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/kafka"
)

func Example() {
	cluster := kfake.MustCluster(kfake.SeedTopics(3, "order"))
	defer cluster.Close()
	config := kafka.Config{Brokers: cluster.ListenAddrs()}

	publisher, err := kafka.NewPublisher(config)
	if err != nil {
		log.Panic(err)
	}
	defer publisher.Close()
	subscriber, err := kafka.NewSubscriber(config, "billing")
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

func ExampleDefaultSarama() {
	settings := kafka.DefaultSarama()
	settings.Net.TLS.Enable = true
	settings.Producer.Compression = sarama.CompressionZSTD
	settings.Producer.RequiredAcks = sarama.WaitForLocal

	_, err := kafka.NewPublisher(kafka.Config{Brokers: []string{"localhost:9093"}, Sarama: settings})
	fmt.Println(err)
	// Output: kafka: Sarama.Producer.RequiredAcks must be WaitForAll, or a failover loses confirmed events (start from kafka.DefaultSarama)
}
