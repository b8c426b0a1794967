package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"mime"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/outbox"
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkTopic(name string) error {
	if !topicName.MatchString(name) {
		return fmt.Errorf("kafka: topic %.100q must be 1 to 249 letters, digits, dots, underscores and hyphens", name)
	}
	return nil
}

// SaramaPartitioner places keys as sarama does by default, and so watermill-kafka.
func SaramaPartitioner(key []byte, partitions int) int {
	return kgo.SaramaCompatHasher(func(key []byte) uint32 { h := fnv.New32a(); h.Write(key); return h.Sum32() })(key, partitions)
}

// CloudEvents makes each event's record a CloudEvent 1.0 in binary mode, by adding headers. The zero value adds none.
type CloudEvents struct {
	Source      string // A URI reference that names the producer, such as "/shop/orders".
	ContentType string // Describes the payloads of events that have no content-type header.
}

func (c CloudEvents) validate() error {
	if _, err := url.Parse(c.Source); err != nil || strings.ContainsAny(c.Source, " \t") || c.Source == "" && c.ContentType != "" {
		return errors.New("CloudEvents.Source must be a URI reference, such as /shop/orders")
	}
	if _, _, err := mime.ParseMediaType(c.ContentType); err != nil && c.ContentType != "" {
		return errors.New("CloudEvents.ContentType must be a media type, such as application/json")
	}
	return nil
}

// event returns e with any attributes among its headers. A message that is no event gets none.
func (c CloudEvents) event(e *outbox.Event) *outbox.Event {
	if c.Source == "" || e.Version == 0 {
		return e
	}
	marked, contentType := *e, c.ContentType
	marked.Headers = map[string]string{
		"ce_specversion": "1.0", "ce_id": e.ID, "ce_source": c.Source, "ce_type": e.Type, "ce_subject": e.Aggregate.ID,
		"ce_time": e.CreatedAt.UTC().Format(time.RFC3339Nano),
	}
	for name, value := range e.Headers {
		// Readers ignore case. Headers copied from a consumed event must not pass this one off as that.
		if lower := strings.ToLower(name); lower == "content-type" {
			contentType = cmp.Or(value, contentType)
		} else if !strings.HasPrefix(lower, "ce_") || marked.Headers[lower] == "" {
			marked.Headers[name] = value
		}
	}
	if contentType != "" && e.Type != outbox.Skipped { // A marker has no data to describe.
		marked.Headers["content-type"] = contentType
	}
	return &marked
}
