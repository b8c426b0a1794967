package kafka

import (
	"errors"
	"fmt"
	"mime"
	"net/url"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

// CloudEvents makes each event's record a CloudEvent 1.0 in binary mode, by
// adding headers. The zero value adds none.
type CloudEvents struct {
	// Source is a URI reference that names the producer, such as "/shop/orders".
	Source string
	// ContentType describes the payloads of events that have no content-type header.
	ContentType string
}

const headerContentType = "content-type"

func (c CloudEvents) validate() error {
	if _, err := url.Parse(c.Source); err != nil || strings.ContainsAny(c.Source, " \t") {
		return errors.New("kafka: CloudEvents.Source must be a URI reference, such as /shop/orders")
	}
	if c.ContentType == "" {
		return nil
	}
	if c.Source == "" {
		return errors.New("kafka: CloudEvents.Source must be set with ContentType")
	}
	if _, _, err := mime.ParseMediaType(c.ContentType); err != nil {
		return fmt.Errorf("kafka: CloudEvents.ContentType: %w", err)
	}
	return nil
}

// event returns e with its attributes among its headers.
func (c CloudEvents) event(e outbox.Event) *outbox.Event {
	own := e.Headers
	e.Headers = map[string]string{
		"ce_specversion": "1.0", "ce_id": e.ID, "ce_source": c.Source, "ce_type": e.Type, "ce_subject": e.Aggregate.ID,
		"ce_time": e.CreatedAt.UTC().Format(time.RFC3339Nano),
	}
	for name, value := range own {
		// Readers ignore case. Headers copied from a consumed event must not pass this one off as that.
		if lower := strings.ToLower(name); lower == headerContentType {
			e.Headers[lower] = value
		} else if !strings.HasPrefix(lower, "ce_") || e.Headers[lower] == "" {
			e.Headers[name] = value
		}
	}
	if c.ContentType != "" && e.Headers[headerContentType] == "" {
		e.Headers[headerContentType] = c.ContentType
	}
	return &e
}

func (c CloudEvents) records(records []publish.Record) []publish.Record {
	if c.Source == "" {
		return records
	}
	marked := make([]publish.Record, len(records))
	for i, r := range records {
		marked[i] = publish.Record{Topic: r.Topic, Event: c.event(*r.Event)}
	}
	return marked
}

// message leaves alone what is not an event, since it has no type.
func (c CloudEvents) message(msg *message.Message) *message.Message {
	if c.Source == "" {
		return msg
	}
	e, err := outbox.FromMessage(msg)
	if err != nil {
		return msg
	}
	return c.event(e).Message()
}
