package deploy_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestOneTraceRunsFromTheAppendThroughEveryStep(t *testing.T) {
	s := newSystem(t)
	s.place(t.Context(), "untraced")
	s.metrics.Await(1, "inorder_saga_finished_total")
	ctx, request := s.tracing.Tracer("test").Start(t.Context(), "request")
	s.place(ctx, "traced")
	request.End()

	want := strings.TrimPrefix(`
request
  process order
    do pay
    do reserve
      process stock.commands
        process saga.replies
        send saga.replies
      send stock.commands
    do ship
      send parcel
  send order
`, "\n")
	testharness.Eventually(t, "all spans", func() bool { return len(s.spans.GetSpans()) >= strings.Count(want, "\n") })
	if diff := cmp.Diff(want, tree(s.spans.GetSpans(), tracetest.SpanStub{}, "")); diff != "" {
		t.Fatalf("spans (-want +got):\n%s", diff)
	}
}

// tree draws the spans below parent, with siblings in alphabetical order.
func tree(spans tracetest.SpanStubs, parent tracetest.SpanStub, indent string) string {
	var branches []string
	for _, span := range spans {
		if span.Parent.TraceID() == parent.SpanContext.TraceID() && span.Parent.SpanID() == parent.SpanContext.SpanID() {
			branches = append(branches, indent+span.Name+"\n"+tree(spans, span, indent+"  "))
		}
	}
	slices.Sort(branches)
	return strings.Join(branches, "")
}

func TestEachKindOfStepIsTimed(t *testing.T) {
	s := newSystem(t)
	s.place(t.Context(), "fine")
	s.place(t.Context(), "unheard")
	s.metrics.Await(1, "inorder_saga_finished_total", `status="completed"`)
	s.metrics.Await(1, "inorder_saga_finished_total", `status="compensated"`)
	const attempts, seconds = "inorder_saga_step_duration_seconds_count", "inorder_saga_step_duration_seconds_sum"
	s.metrics.Await(2, attempts, `step="reserve"`, `outcome="done"`)
	s.metrics.Await(1, attempts, `step="ask"`, `outcome="timed out"`)
	s.metrics.Await(1, attempts, `step="pay"`, `outcome="done"`)
	s.metrics.Await(1, attempts, `step="ship"`, `outcome="done"`)
	if took := s.metrics.Sum(seconds, `step="reserve"`); took <= 0 || took > 2*testharness.Patience.Seconds() {
		t.Fatalf("two replies took %v s", took)
	}
}

func TestEveryMetricInTheRulesDashboardAndManualIsExported(t *testing.T) {
	s := newSystem(t)
	s.place(t.Context(), "fine")
	s.place(t.Context(), "waiting")
	early := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: "early"}, Type: "Placed", Version: 2, ID: "e", CreatedAt: time.Now()}
	check(t, s.broker.Publish("order", early.Message(), message.NewMessage("no event", nil)))
	s.metrics.Await(1, "inorder_saga_finished_total")
	// This broker keeps no positions, so a consumer that has them is staged.
	must(s.Pool.Exec(t.Context(), `
		INSERT INTO consumers (name) VALUES ('mail');
		INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('mail', 'order', 'mail', true);
		INSERT INTO consumer_positions (consumer, topic, partition, retention) VALUES ('mail', 'order', 0, '7 days');
		INSERT INTO consumer_types VALUES ('mail', 'order', 'Audited', 'passed', NULL, 1)`))
	must(must(admin.New(s.Pool, admin.Config{Schema: s.Schema})).RegisterMetrics(s.metrics))

	if !json.Valid(must(os.ReadFile("dashboard.json"))) {
		t.Error("the dashboard is not JSON")
	}
	// A metric's name, and the one label of it that a query selects by, if any.
	selector := regexp.MustCompile(`\b(inorder_\w+)(?:\{[^}]*?\b((?:cause|status)=\\?"\w+))?`)
	for _, file := range []string{"alerts.yml", "dashboard.json", "../docs/signals.md"} {
		found := selector.FindAllStringSubmatch(string(must(os.ReadFile(file))), -1)
		if len(found) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, m := range found {
			name, label := m[1], strings.ReplaceAll(m[2], `\`, "")
			if file == "../docs/signals.md" && slices.ContainsFunc([]string{"_lag_seconds", "_duration_seconds"}, func(end string) bool { return strings.HasSuffix(name, end) }) {
				name += "_bucket"
			}
			testharness.Eventually(t, m[0]+" of "+file, func() bool { return s.metrics.Series(name, label, `schema="`+s.Schema+`"`) != nil })
		}
	}
}

func TestEveryAlertLinksToTheRunbookAndIsShownFiring(t *testing.T) {
	t.Parallel()
	runbook := strings.ReplaceAll(strings.ToLower(string(must(os.ReadFile("../docs/runbook.md")))), " ", "-")
	tests := string(must(os.ReadFile("alerts_test.yml")))
	rules := strings.Split(string(must(os.ReadFile("alerts.yml"))), "- alert: ")[1:]
	if len(rules) == 0 {
		t.Fatal("there are no rules")
	}
	for _, rule := range rules {
		name, _, _ := strings.Cut(rule, "\n")
		_, anchor, _ := strings.Cut(rule, "/docs/runbook.md#")
		if !strings.Contains(runbook, "\n##-"+strings.TrimSpace(anchor)+"\n") {
			t.Errorf("%s links to no entry of the runbook", name)
		}
		if !strings.Contains(tests, `alertname="`+name+`"`) {
			t.Errorf("no test shows %s firing", name)
		}
	}
}
