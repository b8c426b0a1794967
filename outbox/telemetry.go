package outbox

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"github.com/inorder/inorder/internal/telemetry"
)

// defaultMaxEventBytes is the SQL function's.
const defaultMaxEventBytes = 1_000_000

// Traced returns event with the W3C headers of ctx's OpenTelemetry span. Append
// and AppendAll call it; call it yourself for [Outbox.Queue], which has no context.
//
// The event is unchanged if ctx has no span, if it has a traceparent header
// already, or if the headers might take it past MaxEventBytes.
func (o Outbox) Traced(ctx context.Context, event Event) Event {
	headers := telemetry.Inject(ctx)
	if headers == nil {
		return event
	}
	for name := range event.Headers {
		if strings.EqualFold(name, telemetry.Parent) {
			return event
		}
	}
	maps.Copy(headers, event.Headers)
	size := len(event.Payload)
	for name, value := range headers {
		size += len(`{"": ""}`) + len(`\u0001`)*(len(name)+len(value)) // JSON at its longest.
	}
	if size <= cmp.Or(o.MaxEventBytes, defaultMaxEventBytes) {
		event.Headers = headers
	}
	return event
}
