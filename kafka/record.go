package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"mime"
	"net/url"
	"regexp"
	"slices"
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

// encoder builds records in memory that they share. When a slice grows, earlier records keep the old one.
type encoder struct {
	text    []byte
	headers []kgo.RecordHeader
}

// encode fills in r. An event without a version stands for a message that is none.
func (enc *encoder) encode(r *kgo.Record, e *outbox.Event, cloud CloudEvents) {
	first := len(enc.headers)
	if enc.header(outbox.HeaderID, e.ID); e.Version == 0 {
		maps.All(e.Headers)(enc.header)
	} else {
		cloud.event(e).Metadata()(enc.header)
	}
	r.Headers = slices.Clip(enc.headers[first:])
	if r.Value = e.Payload; r.Value == nil {
		r.Value = []byte{} // Kafka takes a null value for a deletion.
	}
	if e.Aggregate.ID != "" {
		r.Key = []byte(e.Aggregate.ID)
	}
}

func (enc *encoder) header(name, value string) bool {
	enc.text = append(enc.text, value...)
	enc.headers = append(enc.headers, kgo.RecordHeader{Key: name, Value: slices.Clip(enc.text[len(enc.text)-len(value):])})
	return true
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

// event returns e with any attributes among its headers.
func (c CloudEvents) event(e *outbox.Event) *outbox.Event {
	if c.Source == "" {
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
