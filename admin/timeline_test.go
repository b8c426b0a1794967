package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/cold"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

var (
	silent = slog.New(slog.DiscardHandler)
	within = regexp.MustCompile(` within [^;]+`)
)

// told returns a timeline's moments as "kind: what | state | error", without times.
func (f *fixture) told(subject admin.Subject) (timeline admin.Timeline, lines []string) {
	f.Helper()
	timeline = must(f.Timeline(f.Context(), subject))
	for _, m := range timeline.Moments {
		parts := slices.DeleteFunc([]string{m.What, within.ReplaceAllString(m.State, ""), m.Error}, func(s string) bool { return s == "" })
		lines = append(lines, string(m.Kind)+": "+strings.Join(parts, " | "))
	}
	return timeline, lines
}

func (f *fixture) consumer(name string) *consumer.Consumer {
	return must(consumer.New(f.db.Pool, consumer.Config{Name: name, Schema: f.db.Schema, Logger: silent}))
}

func TestTimelineHasColdAndHotEventsWhatHoldsThemAndEachConsumer(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 2)
	stop := f.relay(nil)
	f.awaitDrained()
	stop()
	moved := int64(0)
	testharness.Eventually(t, "both to be cold", func() bool {
		moved += must(cold.Move(t.Context(), pg.DB{Pool: f.db.Pool, Schema: pg.Schema(f.db.Schema)}))
		return moved == 2
	})
	f.append("a", 3)
	f.exec(appendSQL, "a", []byte("poison"), 4)
	f.append("a", 5)
	f.relay(nil)
	refusal := f.awaitHold(cursor.DeadLetter).LastError
	for name, failsOn := range map[string]int64{"billing": 0, "mailer": 2} {
		c := f.consumer(name)
		c.Handle("order", "", func(_ context.Context, _ pgx.Tx, e outbox.Event) error {
			if e.Version == failsOn {
				return errors.New("no such address")
			}
			return nil
		})
		for _, record := range f.broker.of("a")[:2] {
			equal(f, "parked", record.Event.Version == failsOn, c.Apply(t.Context(), *record.Event) != nil)
		}
	}

	timeline, lines := f.told(admin.Subject{ID: "a"})
	equal(f, "moments", []string{
		"event: Changed appended as version 1 of order/a | published; billing is past it; mailer is past it",
		"event: Changed appended as version 2 of order/a | published; billing is past it; mailer has parked it",
		"event: Changed appended as version 3 of order/a | published; billing has not had it; mailer is stuck at version 2",
		"event: Changed appended as version 4 of order/a | held: dead_letter",
		"event: Changed appended as version 5 of order/a | held behind version 4: dead_letter",
		"held: the relay holds version 4 of order/a (dead_letter) | " + refusal,
		"parked: mailer parked Changed, version 2 of order/a (failed) | no such address",
	}, lines)
	equal(f, "findings", []string{"dead_letter", "parked_failed"}, codes(timeline.Findings))
	events := timeline.Aggregates[0].Events
	equal(f, "the cold event was published between its appending and that of the next hot one", true,
		events[1].PublishedBy.After(events[1].CreatedAt) && events[1].PublishedBy.Before(events[2].CreatedAt))
	equal(f, "the dead letter has no time of publishing", true, events[3].PublishedBy.IsZero())

	_, err := f.Timeline(t.Context(), admin.Subject{ID: "b"})
	equal(f, "another id is unknown", true, errors.Is(err, admin.ErrUnknownAggregate))
}

func TestSagasIDLeadsToItsCommandsInBothDatabasesAndBack(t *testing.T) {
	f := setUp(t)
	const id, secret = `trip <"é\7">`, "card 4111"
	hold, confirm := saga.NewCommand[string, string]("hotels", "Hold"), saga.NewCommand[string, string]("hotels", "Confirm")
	self := func(s string) string { return s }
	booking := saga.Define("booking.v1", saga.Parallel[string]{Name: "both", Branches: []saga.Branch[string]{
		{saga.Remote[string]{Name: "hold", Do: saga.Call(hold, self, nil)}},
		{saga.Remote[string]{Name: "confirm", Do: saga.Call(confirm, self, nil)}},
	}})
	engine := must(saga.NewEngine(f.db.Pool, saga.Config{Schema: f.db.Schema, Logger: silent}, booking))
	equal(f, "start", nil, pgx.BeginFunc(t.Context(), f.db.Pool, func(tx pgx.Tx) error {
		_, err := booking.Start(t.Context(), tx, engine.Client, id, secret)
		return err
	}))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- engine.Run(ctx) }()
	testharness.Eventually(t, "both commands", func() bool { return f.status().Events == 2 })
	cancel()
	equal(f, "the engine's error", nil, <-ended)

	timeline, lines := f.told(admin.Subject{ID: id})
	slices.Sort(lines)
	equal(f, "moments", []string{
		"command: Confirm appended as version 1 of commands to hotels | waits for a relay",
		"command: Hold appended as version 1 of commands to hotels | waits for a relay",
		"step: both started", "step: confirm started", "step: hold started", "step: saga booking.v1 started",
	}, lines)
	equal(f, "waits", []saga.Awaited{{Step: "hold", Participant: "hotels", Command: "Hold"}, {Step: "confirm", Participant: "hotels", Command: "Confirm"}}, timeline.Waits)
	equal(f, "findings", []string{"no_relay", "saga_waits"}, codes(timeline.Findings))
	equal(f, "the state is left out", false, strings.Contains(string(must(json.Marshal(timeline))), secret))
	f.relay(nil)
	f.awaitDrained()

	there := open(t)
	commands := there.consumer("hotels")
	hotels := must(saga.NewParticipant(commands, saga.ParticipantConfig{Name: "hotels", Schema: there.db.Schema, Logger: silent}))
	saga.Handle(hotels, hold, func(context.Context, pgx.Tx, saga.Request[string]) (string, error) { return "", saga.Refuse("full") })
	saga.Handle(hotels, confirm, func(context.Context, pgx.Tx, saga.Request[string]) (string, error) { return "", errors.New("503") })
	for _, in := range timeline.Aggregates {
		equal(f, "the stream's saga", id, in.Saga)
		command := *f.broker.of(in.AggregateID)[0].Event
		equal(f, "parked", command.Type == "Confirm", errors.Is(commands.Apply(t.Context(), command), consumer.ErrParked))
	}
	for _, text := range []string{id, ` trip <"é`, `é\7`} {
		equal(f, "matches of "+text, []string{"*" + id + ": saga"}, there.found(text))
	}
	timeline, lines = there.told(admin.Subject{ID: id})
	slices.Sort(lines)
	equal(f, "moments there", []string{
		"command: hotels took Hold | refused | full",
		`parked: hotels parked Confirm, version 1 of commands to hotels (failed) | saga "trip <\"é\\7\">": 503`,
		"reply: Reply appended as version 1 of replies from hotels | waits for a relay",
	}, lines)
	equal(f, "findings there", []string{"parked_failed", "no_relay"}, codes(timeline.Findings))
	parked := must(there.Parked(t.Context(), admin.ParkedFilter{}))[0]
	equal(f, "the parked command's saga", map[outbox.Aggregate]string{parked.Aggregate(): id}, must(there.SagasOf(t.Context(), parked.Aggregate())))

	// Once the command is given up, and the replies are swept, only its error is left.
	equal(f, "skip", nil, there.SkipParked(t.Context(), parked, ""))
	there.exec(`DELETE FROM saga_replies; UPDATE saga_commands SET reply = '{}'`)
	equal(f, "matches", []string{"*" + id + ": saga"}, there.found(id))
	_, lines = there.told(admin.Subject{ID: id})
	equal(f, "moments there", []string{`failure: hotels failed 1 time on Confirm | since done, expired or skipped | saga "trip <\"é\\7\">": 503`}, lines)
}
