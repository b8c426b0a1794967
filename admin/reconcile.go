package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/store"
)

// Reconciliation says what to compare. The zero value compares the retained
// events with the cursors, and changes nothing.
type Reconciliation struct {
	// Repair covers stray events with holds, so that the relay publishes them.
	Repair bool
	// Query, if set, selects from business tables an aggregate type, an id, and a
	// version that the aggregate must have reached: 1 for "has an event".
	Query string
	// Broker, if set, must have each retained event that is under its cursor and
	// was appended at Since or later. Keep Since within the topics' own retention.
	// This takes memory for each such aggregate.
	Broker Broker
	Since  time.Time
	// Topics, if set, takes the place of the policy's topic for the types that it names.
	Topics Mapping
	// Progress, if set, is called as the work goes on.
	Progress func(Reconciled)
}

// Reconciled is the outcome of a reconciliation. Events that merely wait for
// their turn are no difference.
type Reconciled struct {
	// Difference is the sum of all that is amiss. It must be 0.
	Difference int64 `json:"difference"`

	// Events counts those checked. Strays are unpublished ones that no relay is going to look at.
	Events int64 `json:"events"`
	Strays int64 `json:"strays"`
	// Rewound ones were published, but their cursors were set back or deleted since.
	Rewound int64 `json:"rewound"`
	// Rows counts those of the query. Unappended ones lack their event.
	Rows       int64 `json:"rows"`
	Unappended int64 `json:"unappended"`
	// Published counts the events looked for among the topics' Records. Absent ones are not there.
	Published int64 `json:"published"`
	Records   int64 `json:"records"`
	Absent    int64 `json:"absent"`

	// Findings describe the first few differences of each kind.
	Findings []Finding `json:"findings"`
}

// examples is how many differences of a kind are described.
const examples = 20

// Reconcile reads every retained event, in pages, and counts what is amiss.
func (a *Admin) Reconcile(ctx context.Context, r Reconciliation) (Reconciled, error) {
	result := Reconciled{Findings: []Finding{}}
	progress := func() {
		result.Difference = result.Strays + result.Rewound + result.Unappended + result.Absent
		if r.Progress != nil {
			r.Progress(result)
		}
	}
	db, err := store.Open(ctx, a.db.Pool, a.db.Schema)
	if err != nil {
		return result, err
	}
	if r.Query != "" { // First, so that a mistake in it shows at once.
		if err := a.findUnappended(ctx, r.Query, &result); err != nil {
			return result, err
		}
	}
	walk := func() error {
		return db.WithoutMoves(ctx, func() error { return a.checkEvents(ctx, db, r.Repair, &result, progress) })
	}
	if r.Repair {
		err = a.audited(ctx, a.entry("repair strays", "every aggregate", "", ""), walk)
	} else {
		err = walk()
	}
	if err != nil {
		return result, err
	}
	if result.Strays > 0 {
		advice := a.run("", "reconcile", "--repair")
		if r.Repair {
			advice = Advice{Words: "nothing: they now have holds, and a relay will publish them"}
		}
		result.Findings = append(result.Findings, NewFinding("stray", count(result.Strays, "unpublished event")+" that the relays had passed by", advice))
	}
	if r.Broker != nil {
		err = a.findAbsent(ctx, db, r, &result, progress)
	}
	return result, err
}

// checkEvents compares each shard's hot events, and then its cold ones, with their cursors.
func (a *Admin) checkEvents(ctx context.Context, db *store.Store, repair bool, result *Reconciled, progress func()) error {
	described := 0
	for shard := range store.Shard(store.Shards) {
		stored, err := db.Positions(ctx, []store.Shard{shard})
		if err != nil {
			return err
		}
		events, strays := result.Events, result.Strays
		for walk := (store.Reconciliation{Position: stored[0], DryRun: !repair}); !walk.Done; progress() {
			if err := db.Reconcile(ctx, &walk); err != nil {
				return err
			}
			result.Events, result.Strays = events+walk.Checked, strays+walk.Strays
		}
		err = db.CheckBlocks(ctx, shard, func(last store.Versioned, events, ahead int64) {
			result.Events, result.Rewound = result.Events+events, result.Rewound+ahead
			if ahead > 0 && described < examples {
				described++
				result.Findings = append(result.Findings, NewFinding("rewound",
					fmt.Sprintf("version %d of %s was published, and its cursor has since been set back", last.Version, last.Aggregate),
					a.run("", "seed", "--query", store.SeedQuery(last))))
			}
		})
		if err != nil {
			return err
		}
		progress()
	}
	return nil
}

func (a *Admin) findUnappended(ctx context.Context, query string, result *Reconciled) error {
	return store.CompareWithEvents(ctx, a.db, query, func(row store.Versioned, reached int64) error {
		if result.Rows++; reached >= row.Version {
			return nil
		}
		if result.Unappended++; result.Unappended <= examples {
			result.Findings = append(result.Findings, NewFinding("unappended",
				fmt.Sprintf("%s should be at version %d, and is at %d", row.Aggregate, row.Version, reached),
				Advice{Words: "find the code that writes the row without appending, then append the event"}))
		}
		return nil
	})
}
