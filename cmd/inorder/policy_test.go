package main

import (
	"strings"
	"testing"
)

func TestThePolicyIsShownAndChangedOnlyWithConsent(t *testing.T) {
	f := setUp(t)
	shown := func() string { return strings.Join(strings.Fields(f.run(0, "", "policy", "show")), " ") }
	f.contains(shown(), "retention 7d saga retention 7d archive required false cluster none yet")

	change := []string{"policy", "set", "--retention= 1d", "--saga-retention=Forever", "--archive=Required", "--topic=order=orders", "--cluster=c1"}
	f.contains(f.run(exitFailed, "n\n", change...), "nothing was changed")
	f.contains(f.run(0, "", append(change, "--dry-run")...), "topic of order")
	f.contains(shown(), "retention 7d")

	f.run(0, "y\n", append(change, "--note=tidy")...)
	f.contains(shown(), "retention 1d saga retention forever archive required true cluster c1", "order orders")
	f.contains(f.run(0, "", "policy", "show", "--json"), `"retention": "1d"`)
	f.contains(f.run(0, "", "audit"), "from 7d to 1d", "tidy")

	f.contains(f.run(exitFailed, "", "policy", "set", "--yes"), "pass --retention")
	f.contains(f.run(exitFailed, "", "relay", f.brokers()), "inorder policy set --cluster=")
}
