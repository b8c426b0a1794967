package ui

import (
	"fmt"
	"time"

	"github.com/inorder/inorder/admin"
)

// A verdict is the first thing on the page.
type verdict struct {
	Tone, Headline, Detail string
	Problems               []admin.Finding
	// Life is how long the browser may show it without hearing from the server.
	Life time.Duration
}

// judge says "Healthy" only on a current reading, and only while nothing else on the page has failed.
func (v *view) judge() verdict {
	status, life := v.Summary.Value.Status, v.Summary.Life()
	var known string
	if !v.Summary.At.IsZero() {
		known = fmt.Sprintf("What follows was read %s ago.", since(v.Summary.At))
	}
	switch {
	case v.Summary.Err != nil:
		return verdict{"bad", "Cannot read the database", v.Summary.Err.Error() + "\n" + known, status.Problems, staleAfter}
	case life == 0:
		return verdict{"warn", "Waiting for the database", "It has not answered yet. " + known, status.Problems, staleAfter}
	case !status.Healthy:
		return verdict{"bad", "Not healthy: " + plural(len(status.Problems), "problem"), "", status.Problems, life}
	case v.Body.Err != nil:
		return verdict{"warn", "Partly unreadable", "The status shows no problem, but what follows could not be read.", nil, life}
	case len(status.Relays) == 0:
		return verdict{"good", "Healthy", "Nothing is stuck. This database only consumes, so it needs no relay.", nil, life}
	default:
		return verdict{"good", "Healthy", "Nothing is stuck, with " + plural(len(status.Relays), "relay") + " at work.", nil, life}
	}
}
