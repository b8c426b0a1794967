package ui

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/store"
)

// A summary is the status, ready to be drawn. Every view has one, for its verdict.
type summary struct {
	Status admin.Status
	Plots  []plot
	Owners []owner
	// Consumers has the status's problems by the name of their consumer.
	Consumers map[string][]admin.Finding
	// Shards has each shard's owner, or nil if that is not alive.
	Shards [store.Shards]*owner
}

// An owner is a relay, and its mark on the map of shards.
type owner struct {
	admin.Relay
	Letter string
	Colour int
}

// colours is how many the style sheet has for owners.
const colours = 5

func (h *handler) readSummary(ctx context.Context, _ struct{}) (s summary, err error) {
	if s.Status, err = h.admin.Status(ctx); err != nil {
		return s, err
	}
	if err := h.trend.extend(ctx, h.db, s.Status.Backlog); err != nil {
		return s, err
	}
	s.Plots = h.trend.plots(s.Status.Estimated)
	for i, relay := range s.Status.Relays {
		o := owner{relay, fmt.Sprintf("%c", 'A'+i%26), i % colours}
		s.Owners = append(s.Owners, o)
		for _, shard := range relay.Shards {
			s.Shards[shard] = &o
		}
	}
	s.Consumers = map[string][]admin.Finding{}
	for _, c := range s.Status.Consumers {
		s.Consumers[c.Name] = h.admin.ConsumerProblems(c)
	}
	return s, nil
}
