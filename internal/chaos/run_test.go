package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/testharness"
)

// runWith makes a small run on kfake, with one fault of each named kind, in turn.
func runWith(t *testing.T, without string, names ...string) (*system, error) {
	t.Helper()
	s := newSystem(options{Seed: 1, Events: 3000, Faults: len(names), Source: "poll", Without: without}, logs(t.TempDir()))
	s.startKafka = func(context.Context) (*testharness.Cluster, error) { return testharness.StartFakeKafka() }
	s.faults, s.length = nil, 4*time.Second
	all := kinds()
	for _, name := range names {
		k := all[slices.IndexFunc(all, func(k kind) bool { return strings.Contains(k.name, name) })]
		s.faults = append(s.faults, fault{kind: k, target: k.targets[0], at: s.length - 3*time.Second, lasts: 3 * time.Second})
		s.length += 5 * time.Second
	}
	return s, s.run(t.Context())
}

func TestWhatPeopleBreakHealsOrIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	s, err := runWith(t, "", "restored", "consumers rolled back", "expired")
	if must(t, err); s.lacked == 0 {
		t.Error("no record expired unread, so nothing was repaired")
	}
}

func TestTheAuditFailsWithoutASafeguard(t *testing.T) {
	t.Parallel()
	for without, fault := range map[string]string{"positions": "restored", "types": "consumers rolled back"} {
		t.Run(without, func(t *testing.T) {
			t.Parallel()
			if _, err := runWith(t, without, fault); err == nil || !strings.Contains(err.Error(), "nothing names") {
				t.Errorf("got %v, want events that nothing names", err)
			}
		})
	}
}
