package main

// A sighting is one appearance of an event: in the outbox, a topic or a consumer's table.
type sighting struct {
	Aggregate string
	Version   int64
}

// A tally says how what arrived differs from what was committed.
type tally struct {
	committed int
	// lost events never arrived.
	lost int
	// duplicated counts arrivals after an event's first.
	duplicated int
	// reordered events first arrived after a later one of their aggregate.
	reordered int
	// strays arrived, but were never committed.
	strays int
}

func compare(committed, arrived []sighting) tally {
	t := tally{committed: len(committed), lost: len(committed)}
	seen := make(map[sighting]bool, len(committed))
	for _, event := range committed {
		seen[event] = false
	}
	highest := map[string]int64{}
	for _, event := range arrived {
		switch before, known := seen[event]; {
		case !known:
			t.strays++
		case before:
			t.duplicated++
		default:
			seen[event] = true
			t.lost--
			if event.Version < highest[event.Aggregate] {
				t.reordered++
			}
			highest[event.Aggregate] = max(highest[event.Aggregate], event.Version)
		}
	}
	return t
}

// faithful reports whether everything arrived, in order, and nothing else did. It allows duplicates.
func (t tally) faithful() bool { return t.lost == 0 && t.reordered == 0 && t.strays == 0 }
