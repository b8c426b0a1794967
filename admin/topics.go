package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
)

// Mapping maps aggregate types to topics, as a relay's configuration does.
type Mapping map[string]string

// Topic returns an aggregate type's topic.
func (m Mapping) Topic(aggregateType string) string { return cmp.Or(m[aggregateType], aggregateType) }

// withoutDefaults leaves out the types that are mapped to their own name.
func (m Mapping) withoutDefaults() Mapping {
	m = maps.Clone(m)
	maps.DeleteFunc(m, func(aggregateType, topic string) bool { return aggregateType == topic })
	return m
}

func (a *Admin) checkMappings(relays []Relay) []Finding {
	for _, other := range relays {
		first := relays[0]
		if !maps.Equal(Mapping(first.Topics).withoutDefaults(), Mapping(other.Topics).withoutDefaults()) {
			return []Finding{NewFinding(
				"mapping",
				fmt.Sprintf("relays disagree on topics: %s has %v, and %s has %v", first.ID, first.Topics, other.ID, other.Topics),
				Advice{Words: "restart the relays with one mapping, then republish what went astray"},
			)}
		}
	}
	return nil
}

// errNoMapping is fatal to sending, where a guess could put events in the wrong topic.
var errNoMapping = errors.New("no relay is alive to say where events go: start one, or give the relays' mapping " +
	"with --topic TYPE=TOPIC (in Go, Topics); if they map nothing, map a type to its own name")

// mapping returns given or, if that is empty, the live relays' mapping.
func (a *Admin) mapping(ctx context.Context, given Mapping) (Mapping, error) {
	if len(given) > 0 {
		return given, nil
	}
	relays, err := a.Relays(ctx)
	if err != nil {
		return nil, err
	}
	if len(relays) == 0 {
		return nil, errNoMapping
	}
	if found := a.checkMappings(relays); len(found) > 0 {
		return nil, errors.New(found[0].What)
	}
	return relays[0].Topics, nil
}
