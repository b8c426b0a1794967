package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// ErrUnknownAggregate means that the schema has no event, cursor or parked event of the aggregate.
var ErrUnknownAggregate = errors.New("nothing is known of the aggregate")

// Inspection is all about one aggregate.
type Inspection struct {
	AggregateType string `json:"aggregate_type"`
	AggregateID   string `json:"aggregate_id"`
	// NextVersion is the cursor: every version below it has been published.
	NextVersion int64 `json:"next_version"`
	// Events are the retained ones nearest to the cursor, up to 20 on either side.
	Events []Event `json:"events"`
	// Hold is nil if there is none.
	Hold   *Hold    `json:"hold"`
	Parked []Parked `json:"parked"`
	// Findings say why it is waiting and what to run. There are none if it is not waiting.
	Findings []Finding `json:"findings"`
}

// Event describes a stored event, without its payload.
type Event struct {
	Version   int64     `json:"version"`
	ID        string    `json:"id"`
	Type      string    `json:"type"`
	Bytes     int       `json:"bytes"`
	CreatedAt time.Time `json:"created_at"`
	Published bool      `json:"published"`
	Skipped   bool      `json:"skipped"`
}

const cursorSQL = `SELECT ` + nextSQL + ` FROM (SELECT $1::text, $2::text) t(aggregate_type, aggregate_id)`

const nearCursorSQL = `
	SELECT version, id, event_type, size, created_at, version < $3::bigint, skipped FROM inorder.events
	WHERE hash = inorder.aggregate_hash($1::text, $2::text) AND aggregate_type = $1::text AND aggregate_id = $2::text AND `

const eventsSQL = `(` + nearCursorSQL + `version < $3::bigint ORDER BY version DESC LIMIT 20)
	UNION ALL (` + nearCursorSQL + `version >= $3::bigint ORDER BY version LIMIT 20) ORDER BY 1`

// Inspect describes an aggregate, and says why it is waiting.
func (a *Admin) Inspect(ctx context.Context, aggregate outbox.Aggregate) (Inspection, error) {
	in := Inspection{AggregateType: aggregate.Type, AggregateID: aggregate.ID, Parked: []Parked{}, Findings: []Finding{}}
	if aggregate.Type == "" || aggregate.ID == "" {
		return in, errors.New("an aggregate needs a type and an id")
	}
	var consumers []struct{ Name string }
	err := a.db.Run(ctx, pg.Exec(cursorSQL, aggregate.Type, aggregate.ID).Into(&in.NextVersion),
		collect(&consumers, pg.Exec(distinctSQL("inorder.parked", "consumer"))))
	if err != nil {
		return in, err
	}
	if err := a.db.Run(ctx, collect(&in.Events, pg.Exec(eventsSQL, aggregate.Type, aggregate.ID, in.NextVersion))); err != nil {
		return in, err
	}
	holds, err := a.Holds(ctx, HoldFilter{AggregateType: aggregate.Type, AggregateID: aggregate.ID})
	if err != nil {
		return in, err
	}
	relays, err := a.Relays(ctx)
	if err != nil {
		return in, err
	}

	waiting := slices.ContainsFunc(in.Events, func(e Event) bool { return !e.Published })
	if len(holds) > 0 {
		in.Hold = &holds[0]
		in.Findings = a.explainHold(holds[0])
	}
	if waiting && len(relays) == 0 {
		in.Findings = append(in.Findings, a.noRelay())
	} else if waiting && len(in.Findings) == 0 {
		in.Findings = append(in.Findings, Finding{"behind", "its events are waiting for a relay to reach them", "if this lasts: " + a.command("status")})
	}
	for _, c := range consumers {
		parked, err := a.Parked(ctx, ParkedFilter{Consumer: c.Name, AggregateType: aggregate.Type, AggregateID: aggregate.ID})
		if err != nil {
			return in, err
		}
		for _, p := range parked {
			in.Parked, in.Findings = append(in.Parked, p), append(in.Findings, a.explainParked(p))
		}
	}
	if in.NextVersion == 1 && len(in.Events)+len(in.Parked) == 0 {
		return in, fmt.Errorf("%w %q in schema %q", ErrUnknownAggregate, aggregate, a.db.Schema.Name())
	}
	return in, nil
}

// commandOn returns a command line that ends with an aggregate, whose name may look like a flag.
func (a *Admin) commandOn(aggregate outbox.Aggregate, words ...string) string {
	if aggregate.Type[0] == '-' || aggregate.ID[0] == '-' {
		words = append(words, "--")
	}
	return a.command(append(words, aggregate.Type, aggregate.ID)...)
}

func (a *Admin) explainHold(h Hold) []Finding {
	retry, skip := a.commandOn(h.Aggregate(), "holds", "retry"), a.commandOn(h.Aggregate(), "holds", "skip")
	f := Finding{Code: string(h.Reason)}
	switch h.Reason {
	case cursor.Behind:
		return []Finding{}
	case cursor.DeadLetter, cursor.Refused:
		f.What = fmt.Sprintf("the broker refused version %d (%s, %d bytes) %s: %s",
			h.Version, h.EventType, h.Bytes, count(int64(h.Attempts), "time"), h.LastError)
		f.Do = fmt.Sprintf("remove the cause, such as the topic's max.message.bytes, and run `%s`; or give the dead letter up with `%s`", retry, skip)
	case cursor.Unavailable:
		f.What = fmt.Sprintf("the broker or topic does not take version %d: %s", h.Version, h.LastError)
		f.Do = fmt.Sprintf("find the cause with `%s`; the relay keeps trying by itself", a.command("doctor"))
	case cursor.Gap:
		f.What = fmt.Sprintf("later events wait for %s, from %d on, that no producer has committed", count(h.Missing, "version"), h.Version)
		f.Do = fmt.Sprintf("if numbering began before inorder, use `%s`; if the version will never come, run `%s`", a.command("seed"), skip)
	}
	return []Finding{f}
}

func (a *Admin) explainParked(p Parked) Finding {
	repair := func(verb string) string { return a.commandOn(p.Aggregate(), "parked", verb, "--consumer="+p.Consumer) }
	f := Finding{Code: "parked_" + string(p.Cause)}
	switch p.Cause {
	case consumer.Failed:
		f.What = fmt.Sprintf("consumer %s failed on version %d: %s", p.Consumer, p.Version, p.LastError)
		f.Do = fmt.Sprintf("fix the handler and run `%s`; or give the event up with `%s`", repair("retry"), repair("skip"))
	case consumer.Gap:
		f.What = fmt.Sprintf("consumer %s has version %d, and is waiting for %d", p.Consumer, p.Version, p.Expected)
		f.Do = fmt.Sprintf("on the producer's database, run `%s`; or do without, with `%s`",
			a.commandOn(p.Aggregate(), "republish", "--from-version", strconv.FormatInt(p.Expected, 10)), repair("skip"))
	case consumer.Fork:
		f.What = fmt.Sprintf("consumer %s met another history at version %d, as after a restore of the producer's database", p.Consumer, p.Version)
		f.Do = fmt.Sprintf("correct what the lost events did, then follow the new history with `%s`", repair("resolve-fork"))
	}
	return f
}
