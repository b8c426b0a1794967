package main

import (
	"context"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

// replica runs a replica of billing, which records the payloads of the given event types, until it is stopped.
func (f *fixture) replica(eventTypes ...string) (stop func()) {
	f.exec(`CREATE TABLE IF NOT EXISTS effects (n serial, payload text)`)
	c := must(consumer.New(f.db.Pool, consumer.Config{Name: "billing", Schema: f.db.Schema, Logger: quiet}))
	for _, eventType := range eventTypes {
		c.Handle(f.topic, eventType, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
			_, err := tx.Exec(ctx, `INSERT INTO effects (payload) VALUES ($1::text)`, string(e.Payload))
			return err
		})
	}
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	c.AddTo(router, f.topic, must(kafka.NewSubscriber(kafka.Config{Brokers: f.kafka.Brokers(), Logger: quiet}, f.topic)))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- router.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		equal(f, "the router's error", nil, <-done)
	})
	f.Cleanup(stop)
	return stop
}

// problem waits until status shows one with the code.
func (f *fixture) problem(code string) (found admin.Finding) {
	f.Helper()
	testharness.Eventually(f, code, func() bool {
		problems := f.status().Problems
		i := slices.IndexFunc(problems, func(p admin.Finding) bool { return p.Code == code })
		if i >= 0 {
			found = problems[i]
		}
		return i >= 0
	})
	return found
}

// paste runs an offered command as a shell reads it, and answers yes.
func (f *fixture) paste(wantCode int, advice admin.Advice, more ...string) string {
	f.Helper()
	words := must(exec.CommandContext(f.Context(), "bash", "-c", `printf '%s\0' `+advice.Command).Output())
	return f.run(wantCode, "y\n", append(strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00")[1:], more...)...)
}

func (f *fixture) inspect(id string) (in admin.Inspection) {
	f.Helper()
	equal(f, "decode", nil, json.Unmarshal([]byte(f.run(0, "", "inspect", "--json", "--", f.topic, id)), &in))
	return in
}

func TestTheCommandOfferedForAWideGapClosesIt(t *testing.T) {
	f := setUp(t)
	const id = `-it's "$a\b"`
	f.exec(`SELECT append($1::text, $2::text, 'Changed', 'far', 50001)`, f.topic, id)
	f.relay()
	f.problem("gap")
	advice := f.inspect(id).Findings[0].Advice
	equal(f, "commands offered", 1, len(advice))
	f.paste(0, advice[0])
	f.awaitHealth()
	equal(f, "topic", []string{"50001:far"}, f.published())
}

func TestRepairThatCannotDoWhatWasAskedFails(t *testing.T) {
	f := setUp(t)
	f.append(1, "one")
	f.append(2, "two")
	f.relay()
	f.awaitHealth()
	f.exec(`DELETE FROM events WHERE version = 1`)
	f.contains(f.run(exitFailed, "", "republish", f.topic, "42", f.brokers()), "republished 1", "have been swept")
	f.contains(f.run(exitFailed, "", "republish", f.topic, "42", "--from-version=1", f.brokers()), "1 to 1", "swept")
	f.contains(f.run(exitFailed, "", "republish", f.topic, "43", f.brokers()), "nothing matches")
	f.run(0, "", "republish", f.topic, "42", "--from-version=2", f.brokers())
	f.contains(f.run(exitFailed, "", "holds", "retry", f.topic, "42"), "nothing was retried")
	f.contains(f.run(exitFailed, "", "parked", "retry", f.topic, "42"), "nothing was retried")
	f.contains(f.run(exitFailed, "", "consumers", "reset", "nobody", "--yes"), "no such consumer")
}

func TestTypeThatARollbackLeftUnhandledIsGivenUpByTheCommandOffered(t *testing.T) {
	f := setUp(t)
	f.relay()
	stop := f.replica("Changed", "Refunded")
	f.append(1, "one")
	f.awaitEffects("one")
	f.contains(f.run(exitFailed, "", "consumers", "ignore", "billing", f.topic, "Refunded", "--yes"), "has a handler")
	stop()
	f.replica("Changed")
	f.exec(`SELECT append($1::text, '42', 'Refunded', 'two')`, f.topic)
	f.append(3, "tri")
	f.contains(f.awaitProblem("parked_unhandled"), "has no handler for version 2 (Refunded)", "consumers ignore billing "+f.topic+" Refunded")
	// Until the relay has saved its cursor, the first finding is that the aggregate waits for it.
	testharness.Eventually(t, "the cursor", func() bool { return f.inspect("42").NextVersion == 4 })
	f.paste(0, f.inspect("42").Findings[0].Advice[0])
	f.awaitEffects("one tri")
	testharness.Eventually(t, "the type to be shown", func() bool { return strings.Contains(f.run(0, "", "status"), "PASSED OVER") })
	f.contains(f.follow(0, "inorder consumers show NAME"), "Refunded  ignored")
}

func TestRetiredConsumerIsAbsentUntilItIsDeleted(t *testing.T) {
	f := setUp(t)
	f.relay()
	stop := f.replica("")
	f.append(1, "one")
	f.awaitEffects("one")
	f.contains(f.follow(exitFailed, "inorder consumers delete NAME"), "stop it first")
	stop()
	retire := f.problem("consumer_absent").Advice[0]
	f.run(0, "", "consumers", "delete", "billing", "--topic", f.topic, "--yes")
	f.awaitHealth()
	f.contains(f.follow(0, "inorder consumers list"), "billing")
	f.paste(0, retire)
	f.contains(f.follow(0, "inorder consumers list"), "Consumers: 0")
	f.contains(f.run(0, "", "audit"), "delete reading", "delete consumer")
}
