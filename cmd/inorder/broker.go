package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/admin/kafkatopics"
	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/kafka"
)

// brokerFlags say how to reach Kafka, and where events go.
type brokerFlags struct {
	Brokers string   `name:"kafka-brokers" aliases:"brokers" env:"KAFKA_BROKERS" placeholder:"HOST:PORT,..." help:"Brokers to start from."`
	Topics  []string `name:"topic" env:"INORDER_TOPICS" placeholder:"TYPE=TOPIC" help:"Send an aggregate type to a topic of another name."`
	securityFlags
}

func (b brokerFlags) config(logger *slog.Logger) (kafka.Config, error) {
	if strings.TrimSpace(b.Brokers) == "" {
		return kafka.Config{}, errors.New("set KAFKA_BROKERS or --kafka-brokers")
	}
	encryption, tlsErr := b.tls()
	login, saslErr := b.sasl()
	return kafka.Config{Brokers: []string{b.Brokers}, TLS: encryption, SASL: login, Logger: logger}, errors.Join(tlsErr, saslErr)
}

// topics returns a view of the topics, and the mapping that leads to them.
func (b brokerFlags) topics() (admin.Broker, admin.Mapping, error) {
	publisher, err := b.publisher(nil) // It checks the settings, and does not connect.
	if err != nil {
		return nil, nil, err
	}
	config, configErr := b.config(nil)
	mapping, mappingErr := b.mapping()
	return kafkatopics.New(config), mapping, errors.Join(publisher.Close(), configErr, mappingErr)
}

func (b brokerFlags) publisher(logger *slog.Logger) (*kafka.Publisher, error) {
	config, err := b.config(logger)
	if err != nil {
		return nil, err
	}
	return kafka.NewPublisher(config)
}

func (b brokerFlags) mapping() (admin.Mapping, error) {
	mapping := admin.Mapping{}
	for _, pair := range b.Topics {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		aggregateType, topic, _ := strings.Cut(tidy(pair), "=")
		aggregateType, topic = tidy(aggregateType), tidy(topic)
		if aggregateType == "" || topic == "" {
			return nil, fmt.Errorf("--topic: %q is not TYPE=TOPIC", pair)
		}
		if err := cmp.Or(setting.Topic("the type", aggregateType), setting.Topic("the topic", topic)); err != nil {
			return nil, fmt.Errorf("--topic: %w", err)
		}
		if other, ok := mapping[aggregateType]; ok && other != topic {
			return nil, fmt.Errorf("--topic: %s goes to both %s and %s", aggregateType, other, topic)
		}
		mapping[aggregateType] = topic
	}
	return mapping, nil
}
