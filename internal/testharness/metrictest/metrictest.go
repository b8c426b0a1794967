// Package metrictest reads metrics back as Prometheus would see them.
package metrictest

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/inorder/inorder/internal/testharness"
)

// Provider is a meter provider that a test can scrape.
type Provider struct {
	*metric.MeterProvider
	t    testharness.TB
	page http.Handler
}

// New returns a provider with no metrics.
func New(t testharness.TB) *Provider {
	t.Helper()
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	if err != nil {
		t.Fatalf("metrictest: %v", err)
	}
	return &Provider{metric.NewMeterProvider(metric.WithReader(reader)), t, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
}

// Series returns the lines of a metric that have all the labels, each written as name="value".
func (p *Provider) Series(name string, labels ...string) (lines []string) {
	response := httptest.NewRecorder()
	p.page.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(response.Body.String()) {
		matches := strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// Sum adds up the values of [Provider.Series].
func (p *Provider) Sum(name string, labels ...string) (sum float64) {
	p.t.Helper()
	for _, line := range p.Series(name, labels...) {
		value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
		if err != nil {
			p.t.Fatalf("metrictest: %v", err)
		}
		sum += value
	}
	return sum
}

// Await waits until [Provider.Sum] is want.
func (p *Provider) Await(want int, name string, labels ...string) {
	p.t.Helper()
	what := name + "{" + strings.Join(labels, ",") + "} to be " + strconv.Itoa(want)
	testharness.Eventually(p.t, what, func() bool { return p.Sum(name, labels...) == float64(want) })
}
