package kafka

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/IBM/sarama"

	"github.com/inorder/inorder/publish"
)

var (
	errOverdue   = errors.New("a request is overdue")
	errQueueFull = errors.New("kafka: too many records are waiting")
)

func refused(cause error) error { return fmt.Errorf("%w: %w", publish.ErrRefused, cause) }

func markNoTopic(err error) error {
	if errors.Is(err, sarama.ErrUnknownTopicOrPartition) || errors.Is(err, sarama.ErrTopicAuthorizationFailed) {
		return fmt.Errorf("%w: %w", publish.ErrNoTopic, err)
	}
	return err
}

func tooLarge(err error) bool {
	return errors.Is(err, sarama.ErrMessageSizeTooLarge) || errors.Is(err, sarama.ErrMessageSetSizeTooLarge)
}

// invalid leaves out a bad checksum and a bad timestamp, which are the fault of
// the network and of our clock.
func invalid(err error) bool { return errors.Is(err, sarama.ErrInvalidRecord) }

func timedOut(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

// misrouted reports whether fresh metadata may cure err.
func misrouted(err error) bool {
	return errors.Is(err, sarama.ErrNotLeaderForPartition) || errors.Is(err, sarama.ErrLeaderNotAvailable) ||
		errors.Is(err, sarama.ErrUnknownTopicOrPartition) || errors.Is(err, sarama.ErrKafkaStorageError)
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkTopic(name string) error {
	if !topicName.MatchString(name) {
		return fmt.Errorf("kafka: topic %.100q must be 1 to 249 letters, digits, dots, underscores and hyphens", name)
	}
	return nil
}
