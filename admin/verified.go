package admin

import (
	"fmt"
	"maps"
	"slices"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Verdict is why a consumer has not applied versions that the producer has published.
type Verdict string

// The first four are amiss.
const (
	// Missing versions never reached the consumer, and the outbox still has them.
	Missing Verdict = "missing"
	// Swept versions never reached the consumer, and the outbox no longer has them.
	Swept Verdict = "swept"
	// Overtaken versions came after the consumer's start, but it began their aggregate at a later one.
	Overtaken Verdict = "overtaken"
	// Diverged is the consumer's last version of an aggregate, if that is not an event of the producer's.
	Diverged Verdict = "diverged"

	// Undecided versions may be on their way.
	Undecided Verdict = "undecided"
	// Repaired versions have just been fetched into the consumer's parked events.
	Repaired Verdict = "repaired"
	// Accepted versions were [Swept], [Overtaken], [Diverged] or [Uncompared], and have just been given up.
	Accepted Verdict = "accepted"
	// Uncompared versions were applied, but a skip, a resolved fork or a sweep parts them from what followed.
	// If the producer was restored, it may have had other events up to there, which the consumer missed.
	Uncompared Verdict = "uncompared"
	// Waiting versions are among the consumer's parked events, which the status shows.
	Waiting Verdict = "parked"
	// NeverAppended versions were seeded, Skipped ones were given up or erased at
	// the producer, and BeforeStart ones precede the consumer's chosen start. None is owed.
	NeverAppended Verdict = "seeded"
	Skipped       Verdict = "skipped"
	BeforeStart   Verdict = "before_start"
)

// Difference is consecutive versions of an aggregate that have one verdict.
type Difference struct {
	Verdict       Verdict `json:"verdict"`
	AggregateType string  `json:"aggregate_type"`
	AggregateID   string  `json:"aggregate_id"`
	From          int64   `json:"from"`
	Through       int64   `json:"through"`
}

// Verified is the outcome of [Admin.Verify].
type Verified struct {
	// Whole means that nothing is Amiss, and nothing is [Undecided].
	Whole bool `json:"whole"`
	// Amiss counts the versions that are [Missing], [Swept], [Overtaken] or [Diverged].
	Amiss int64 `json:"amiss"`
	// Aggregates counts those that were compared, and Types are their types.
	Aggregates int64    `json:"aggregates"`
	Types      []string `json:"types"`
	// Versions counts those that the consumer has not applied, or may not have, by verdict.
	Versions map[Verdict]int64 `json:"versions"`
	// Differences lists the first few of each verdict.
	Differences []Difference `json:"differences"`
	// LossesCleared counts the consumer's [Loss] entries that this has settled.
	LossesCleared int       `json:"losses_cleared"`
	Findings      []Finding `json:"findings"`
}

// Unrepairable counts the versions that no repair can bring or compare. Pass it as [Verification.Accept] to do without them.
func (r Verified) Unrepairable() int64 {
	return r.Versions[Swept] + r.Versions[Overtaken] + r.Versions[Diverged] + r.Versions[Uncompared]
}

// record counts versions under a verdict, and lists them while there is room.
func (v *verifier) record(verdict Verdict, a outbox.Aggregate, versions store.Versions) {
	for _, in := range versions {
		v.result.Versions[verdict] += in.Through - in.From + 1
		if v.listed[verdict]++; v.listed[verdict] <= v.Limit {
			v.result.Differences = append(v.result.Differences, Difference{verdict, a.Type, a.ID, in.From, in.Through})
		}
	}
}

// conclude sums the verdicts up, and says what to do about each.
func (v *verifier) conclude() {
	r, name := &v.result, v.Consumer
	r.Amiss = r.Versions[Missing] + r.Versions[Swept] + r.Versions[Overtaken] + r.Versions[Diverged]
	r.Whole = r.Amiss+r.Versions[Undecided] == 0
	explain := func(verdict Verdict, noun, what string, advice ...Advice) {
		if n := r.Versions[verdict]; n > 0 {
			r.Findings = append(r.Findings, NewFinding(string(verdict), count(n, noun)+" "+what, advice...))
		}
	}
	accept := Advice{Words: "then run this again with --accept, to do without them"}
	explain(Missing, "event", "never reached consumer "+name, Advice{Words: "run this again with --repair, to fetch them from the outbox"})
	explain(Swept, "event", "never reached consumer "+name+", and cannot be fetched: the outbox has swept them",
		Advice{Words: "correct the consumer's data from the producer's own tables, or from its archive"},
		Advice{Words: accept.Words + "; until then, later events of these aggregates wait"})
	explain(Overtaken, "event", "came after consumer "+name+"'s start, but it began their aggregates at later versions",
		Advice{Words: "they cannot be applied in order: reset it, or correct its data"}, accept)
	explain(Diverged, "aggregate", "at consumer "+name+" ended with an event that this producer does not have",
		Advice{Words: "the producer was restored, or another writes the same aggregates: correct what those events did"},
		Advice{Words: "after a restore, run this again with --accept, to go on from the producer's history, without its events up to these versions"},
		v.consumer.run("that leaves alone an aggregate with a fork to resolve, or one that follows another producer; see", "parked", "list", "--consumer="+name))
	explain(Uncompared, "version", "that consumer "+name+" applied could not be compared with the producer's: they precede a skip or a resolved fork, or were swept",
		Advice{Words: "this matters only if the producer was restored and the consumer missed records: then check these aggregates' data against its tables"},
		Advice{Words: "run this again with --accept, and they are no longer listed"})
	var reasons []Advice
	for _, topic := range slices.Sorted(maps.Keys(v.doubts)) {
		reasons = append(reasons, Advice{Words: fmt.Sprintf("topic %s: %s", topic, v.doubts[topic].why)})
	}
	explain(Undecided, "event", "may be lost or on the way: undecided", reasons...)
}
