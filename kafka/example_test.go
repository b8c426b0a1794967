package kafka_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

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

func ExampleConfig() {
	config := kafka.Config{
		Brokers: []string{"localhost:9093"},
		TLS:     &tls.Config{},
		SASL:    kafka.SASL{Mechanism: "SCRAM-SHA-512", User: "orders", Password: password},
		Options: []kgo.Opt{kgo.ProducerBatchCompression(kgo.ZstdCompression())},
	}
	config.Options = append(config.Options, kgo.RequiredAcks(kgo.LeaderAck()))

	_, err := kafka.NewPublisher(config)
	fmt.Println(err)
	// Output: kafka: Options must leave kgo.RequiredAcks alone: events could be lost
}

const password = "from your secrets"

// awsConfig stands for the AWS SDK's aws.Config.
var awsConfig struct {
	Credentials interface {
		Retrieve(context.Context) (struct{ AccessKeyID, SecretAccessKey, SessionToken string }, error)
	}
}

func ExampleSASL() {
	var config kafka.Config
	config.SASL = kafka.SASL{Mechanism: "AWS_MSK_IAM", Refresh: func(ctx context.Context) (kafka.SASL, error) {
		keys, err := awsConfig.Credentials.Retrieve(ctx)
		return kafka.SASL{User: keys.AccessKeyID, Password: keys.SecretAccessKey, Token: keys.SessionToken}, err
	}}
	fmt.Println(config.SASL.Mechanism)
}
