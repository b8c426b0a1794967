package inorder

import (
	"errors"
	"fmt"
	"io"
	"net/http"
)

var errNotRunning = errors.New("the service is not running")

// Health returns nil if the service is running and each of its parts is well.
// Otherwise it says what is wrong, a line for each trouble. It does no I/O.
//
// It is for alerts: it also fails for what no restart cures, such as a consumer's lag.
func (s *Service) Health() error {
	p := s.running.Load()
	if p == nil {
		return errNotRunning
	}
	problems := []error{s.Ready()}
	check := func(part string, err error) {
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", part, err))
		}
	}
	if p.relay != nil {
		check("relay", p.relay.Health())
	}
	if p.engine != nil {
		check("sagas", p.engine.Health())
	}
	for _, c := range p.consumers {
		problems = append(problems, c.Health())
	}
	if miswired := p.miswired.Load(); miswired != nil {
		problems = append(problems, *miswired)
	}
	return errors.Join(problems...)
}

// Ready returns nil from when [Service.Run] has started the service until it
// begins to stop. It is for probes, and so ignores outages: with the broker away,
// a service still takes requests and keeps their events.
func (s *Service) Ready() error {
	p := s.running.Load()
	if p == nil || p.router != nil && !p.router.IsRunning() {
		return errNotRunning
	}
	select {
	case <-p.stopping:
		return errors.New("the service is stopping")
	default:
		return nil
	}
}

// HealthHandler answers 200 while [Service.Health] is nil, and otherwise 503 with its text.
func (s *Service) HealthHandler() http.Handler { return probe(s.Health) }

// ReadyHandler is [Service.HealthHandler] for [Service.Ready].
func (s *Service) ReadyHandler() http.Handler { return probe(s.Ready) }

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}
