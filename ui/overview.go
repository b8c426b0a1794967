package ui

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/store"
)

// A summary is the status, ready to be drawn. Every view has one, for its verdict.
type summary struct {
	Status admin.Status
	Plots  []plot
	Owners []owner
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

func (h *handler) readSummary(ctx context.Context, _ struct{}) (p summary, err error) {
	if p.Status, err = h.admin.Status(ctx); err != nil {
		return p, err
	}
	if err := h.trend.extend(ctx, h.db, p.Status.Backlog); err != nil {
		return p, err
	}
	p.Plots = h.trend.plots(p.Status.Estimated)
	for i, relay := range p.Status.Relays {
		o := owner{relay, fmt.Sprintf("%c", 'A'+i%26), i % colours}
		p.Owners = append(p.Owners, o)
		for _, shard := range relay.Shards {
			p.Shards[shard] = &o
		}
	}
	return p, nil
}

// A verdict is the first thing on the page.
type verdict struct {
	Tone, Headline, Detail string
	Problems               []admin.Finding
	// Life is how long the browser may show it without hearing from the server.
	Life time.Duration
}

// judge says "Healthy" only on a current reading, and only while nothing else on the page has failed.
func (v *view) judge(failed bool) verdict {
	status, life := v.Summary.Value.Status, v.Summary.Life()
	var known string
	if !v.Summary.At.IsZero() {
		known = fmt.Sprintf("What follows was read %s ago.", since(v.Summary.At))
	}
	switch {
	case v.Summary.Err != nil:
		return verdict{"bad", "Cannot read the database", v.Summary.Err.Error() + "\n" + known, nil, staleAfter}
	case life == 0:
		return verdict{"warn", "Waiting for the database", "It has not answered yet. " + known, nil, staleAfter}
	case !status.Healthy:
		j := verdict{Tone: "bad", Headline: "Not healthy: " + plural(len(status.Problems), "problem"), Life: life}
		if v.Troubles != nil {
			j.Problems = status.Problems
		} else {
			j.Detail = "The overview says what is wrong."
		}
		return j
	case failed:
		return verdict{"warn", "Partly unreadable", "The status shows no problem, but what follows could not be read.", nil, life}
	case len(status.Relays) == 0:
		return verdict{"good", "Healthy", "Nothing is stuck. This database only consumes, so it needs no relay.", nil, life}
	default:
		return verdict{"good", "Healthy", "Nothing is stuck, with " + plural(len(status.Relays), "relay") + " at work.", nil, life}
	}
}
