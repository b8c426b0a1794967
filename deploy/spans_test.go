package deploy_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"

	"github.com/inorder/inorder/bridge/watermillkafka"
	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
)

func TestSpansHaveTheAttributesThatMessagingConventionsRequire(t *testing.T) {
	s := newSystem(t)
	ctx, request := s.tracing.Tracer("test").Start(t.Context(), "request")
	s.place(ctx, "traced")
	request.End()

	got := map[string][]string{}
	testharness.Eventually(t, "both spans", func() bool {
		for _, span := range s.spans.GetSpans() {
			if set := attribute.NewSet(span.Attributes...); span.Name == "send order" || span.Name == "process order" {
				got[span.Name] = nil
				for _, key := range []attribute.Key{"system", "operation.name", "operation.type", "destination.name"} {
					value, _ := set.Value("messaging." + key)
					got[span.Name] = append(got[span.Name], value.AsString())
				}
			}
		}
		return len(got) == 2
	})
	want := map[string][]string{"send order": {"watermill", "send", "send", "order"}, "process order": {"watermill", "process", "process", "order"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for _, pubsub := range []any{&kafka.Publisher{}, &kafka.Subscriber{}, &watermillkafka.Publisher{}, &watermillkafka.Subscriber{}} {
		if system := telemetry.System(pubsub); system != "kafka" {
			t.Errorf("the system of %T is %q", pubsub, system)
		}
	}
}
