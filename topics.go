package inorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/misspelling"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
)

// topicsOf returns the topics of the aggregate types that c handles.
func (s *Service) topicsOf(c *consumer.Consumer, policy store.Policy) []string {
	mapped := s.config.Consumers[c.Name()].Topics
	topics := slices.Collect(maps.Values(mapped))
	for _, aggregateType := range c.AggregateTypes() {
		topics = append(topics, cmp.Or(policy.Topics[aggregateType], s.config.Relay.Topics[aggregateType], mapped[aggregateType], aggregateType))
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// watchWiring keeps p.miswired current until ctx ends. A consumer that waits in
// the wrong place sees nothing amiss, and only the database can tell.
func (s *Service) watchWiring(ctx context.Context, p *parts) {
	var last error
	for len(p.consumers) > 0 && retry.Sleep(ctx, store.ReportEvery) {
		miswired, err := s.findMiswired(ctx, p)
		if err != nil || fmt.Sprint(miswired) == fmt.Sprint(last) { // The consumers report an outage.
			continue
		}
		if last = miswired; miswired != nil {
			s.config.Logger.Warn("events may not be reaching their handlers", "cause", miswired)
		}
		p.miswired.Store(&miswired)
	}
}

func (s *Service) findMiswired(ctx context.Context, p *parts) (miswired, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var policy store.Policy
	if err := s.db().Run(ctx, store.ReadPolicy(&policy)); err != nil {
		return nil, err
	}
	var published []store.EventType
	for aggregateType := range policy.Topics {
		published = append(published, store.EventType{Aggregate: aggregateType})
	}
	miswired, err = misspelling.Find(ctx, s.db(), slices.Collect(maps.Keys(p.topics)), published)
	for _, c := range p.consumers {
		for _, aggregateType := range c.AggregateTypes() {
			if topic := policy.Topics[aggregateType]; topic != "" && !slices.Contains(p.topics[c.Name()], topic) {
				miswired = errors.Join(miswired, fmt.Errorf("consumer %s does not read the topic %s, where the policy now sends %s: restart the service once it has read the former topic to its end",
					c.Name(), topic, aggregateType))
			}
		}
	}
	return miswired, err
}
