package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

type traveller struct{ Email, Answer string }

func (t traveller) email() string         { return t.Email }
func (t traveller) self() traveller       { return t }
func (t traveller) party() []traveller    { return []traveller{t, t} }
func (t *traveller) record(answer string) { t.Answer = answer }

var (
	book     = saga.NewCommand[string, string]("desk", "Book")
	unbook   = saga.NewCommand[string, string]("desk", "Unbook")
	bill     = saga.NewCommand[string, string]("desk", "Bill")
	approved = saga.NewSignal[string]("approved")

	// A command that may be sent again keeps its reply in the participant's record.
	visa = saga.Define("visa", saga.Remote[traveller]{
		Name: "apply", Do: saga.Call(book, traveller.email, (*traveller).record), Retry: saga.Retry{Attempts: 3},
	})
	trip = saga.Define("trip",
		saga.Each[traveller, traveller]{Name: "seats", Of: traveller.party, Steps: []saga.Step[traveller]{
			saga.Remote[traveller]{Name: "seat", Do: saga.Call(book, traveller.email, nil), Undo: saga.Call(unbook, traveller.email, nil)},
		}},
		saga.Child[traveller, traveller]{Name: "visa", Saga: visa, Start: traveller.self},
		saga.Wait[traveller]{Name: "approval", For: saga.Receive(approved, func(t *traveller, by string) error { t.record(by); return nil })},
		saga.Child[traveller, traveller]{Name: "payment", Start: traveller.self, Saga: saga.Define("payment",
			saga.Remote[traveller]{Name: "bill", Do: saga.Call(bill, traveller.email, nil)},
		)},
	)
)

// serve runs a service over Kafka until the test ends.
func (f *fixture) serve(cluster *testharness.Cluster, name string, wire func(*inorder.Service)) {
	const soon = 20 * time.Millisecond
	config := inorder.Config{
		Name: name, Schema: f.db.Schema, Broker: kafka.Config{Brokers: cluster.Brokers()}, Logger: slog.New(slog.DiscardHandler),
		Relay: relay.Config{IdlePoll: soon, MoveAfter: time.Hour}, Sagas: saga.Config{PollInterval: soon},
	}
	app := must(inorder.New(f.db.Pool, config))
	wire(app)
	var running sync.WaitGroup
	running.Go(func() {
		if err := app.Run(f.Context()); err != nil {
			f.Error(err)
		}
	})
	f.Cleanup(running.Wait)
}

func (f *fixture) await(condition string, args ...any) {
	f.Helper()
	testharness.Eventually(f, condition, func() bool { return f.holds(condition, args...) })
}

func (f *fixture) startTrip(id, email string) (started bool) {
	tx := f.begin(pgx.ReadCommitted)
	started = must(trip.Start(f.Context(), tx, f.Sagas(), id, traveller{Email: email}, saga.Labels{"email": email}))
	equal(f, "commit", nil, tx.Commit(f.Context()))
	return started
}

func (f *fixture) refusesSaga(id string, want error, words string) {
	f.Helper()
	if _, err := f.EraseSaga(f.Context(), id, admin.Erasure{}); err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		f.Fatalf("erase saga %q: %v, want %v and %q", id, err, want, words)
	}
}

func TestAfterASagaIsErasedNeitherItsDatabaseNorAParticipantsHasATrace(t *testing.T) {
	agency, desk := setUpErasing(t)
	ctx, cluster := t.Context(), testharness.FakeKafka(t)
	for _, topic := range []string{"desk.commands", "agency.replies"} {
		equal(agency, "topic", nil, cluster.CreateTopic(ctx, topic, 1, nil))
	}
	agency.serve(cluster, "agency", func(app *inorder.Service) { app.Sagas(trip) })
	desk.serve(cluster, "desk", func(app *inorder.Service) {
		p := app.Participant("desk")
		saga.Handle(p, book, func(_ context.Context, _ pgx.Tx, r saga.Request[string]) (string, error) { return "for " + r.Body, nil })
		saga.Handle(p, bill, func(_ context.Context, _ pgx.Tx, r saga.Request[string]) (string, error) {
			return "", errors.New("no card of " + r.Body)
		})
	})

	// The other saga's id looks like a child's.
	const id, other = `trip "<7>"`, `trip "<7>"/again`
	for id, email := range map[string]string{id: secret, other: bystander} {
		agency.startTrip(id, email)
		equal(agency, "signal", nil, approved.Send(ctx, must(saga.NewClient(agency.db.Pool, agency.db.Schema)), id, email, saga.SignalID(email), saga.By(email)))
	}
	desk.await(`(SELECT count(*) FROM parked WHERE cause = 'failed') = 2`)
	agency.refusesSaga(id, admin.ErrSagaRunning, "is running")
	desk.refusesSaga(id, admin.ErrSagaRunning, "its command Bill is parked")
	agency.refusesSaga(id+"/visa", nil, "it is a child")
	agency.refusesSaga("trip", admin.ErrNothingToErase, "")
	desk.refusesSaga("trip", admin.ErrNothingToErase, "")

	equal(agency, "terminate", nil, agency.Sagas().Terminate(ctx, id, "asked "+secret))
	agency.await(`NOT EXISTS (SELECT FROM sagas WHERE $1::text IN (id, root) AND finished_at IS NULL)`, id)
	agency.awaitDrained()
	desk.awaitDrained()
	agency.moveAll()
	// These are left by ends that take longer to reach: of a large saga, of one that no engine could read, and of a command that expired.
	agency.exec(`UPDATE sagas SET problem = $2::text, inbox = ARRAY[$2::text], trace = jsonb_build_object('baggage', $2::text),
		progress = jsonb_build_object('cause', jsonb_build_object('detail', $2::text)) WHERE id = $1::text`, id, secret)
	agency.exec(`INSERT INTO saga_parts VALUES ($1::text, 'inbox 0', $2::text)`, id, secret)
	desk.exec(`INSERT INTO saga_command_failures SELECT since, attempts, aggregate_type, event_type, last_error FROM parked`)
	// A participant in another language sends a reply that does not decode, and one with no headers.
	var instance string
	equal(agency, "instance", nil, agency.db.Pool.QueryRow(ctx, `SELECT instance::text FROM sagas WHERE id = $1::text`, id).Scan(&instance))
	garbled := outbox.Event{
		Aggregate: outbox.Aggregate{Type: "agency.replies", ID: instance + "/bank"}, Version: 1, ID: "r", Type: "Reply", CreatedAt: time.Now(),
		Payload: []byte(`{"command_id": "c", "saga_id": "s", "instance": "i", "outcome": "` + secret + `"}`),
	}
	bare := message.NewMessage("", fmt.Appendf(nil, `{ "command_id": "c", "saga_id": %q, "instance" : %q, "body": "\u0000%s" }`, id, instance, secret))
	publisher := must(kafka.NewPublisher(kafka.Config{Brokers: cluster.Brokers()}))
	equal(agency, "publish", nil, errors.Join(publisher.Publish("agency.replies", garbled.Message(), bare), publisher.Close()))
	agency.await(`EXISTS (SELECT FROM parked) AND EXISTS (SELECT FROM set_aside)`)

	agencyBefore, deskBefore := agency.dump(), desk.dump()
	equal(agency, "traces in the saga's database before", inEngine, tracesIn(agencyBefore, secret))
	equal(desk, "traces in the participant's before", inParticipant, tracesIn(deskBefore, secret))
	_, err := desk.Erase(ctx, must(desk.Parked(ctx, admin.ParkedFilter{}))[0].Aggregate(), admin.Erasure{})
	equal(desk, fmt.Sprint("a stream of commands alone: ", err), true, err != nil && strings.Contains(err.Error(), "erase that saga"))

	equal(agency, "erased in the saga's database", admin.Erased{Sagas: 3, Events: 4, Parked: 1, SetAside: 1, Notes: 1},
		counts(must(agency.EraseSaga(ctx, id, admin.Erasure{}))))
	equal(desk, "erased in the participant's", admin.Erased{Events: 3, Parked: 1, Replies: 3, Errors: 1},
		counts(must(desk.EraseSaga(ctx, id, admin.Erasure{SagaEnded: true}))))
	equal(desk, "erased again", admin.Erased{}, must(desk.EraseSaga(ctx, id, admin.Erasure{})))

	got, err := trip.Get(ctx, agency.Sagas(), id)
	equal(agency, "what is left", true, errors.Is(err, saga.ErrErased) && got.Status == saga.Terminated)
	equal(agency, "the timeline says so", true, strings.Contains(fmt.Sprint(must(agency.Timeline(ctx, admin.Subject{ID: id})).Moments), "has been erased"))
	equal(agency, "hashes of signals' ids", false, agency.holds(`(SELECT signal_ids IS NOT NULL FROM sagas WHERE id = $1::text)`, id))
	equal(agency, "a repeated start", false, agency.startTrip(id, secret))
	var refusal store.Refusal
	agency.run(store.PostToSaga(store.SagaMessage{SagaID: id + "/visa", Subject: "result", JSON: `{"body":"` + secret + `"}`}, &refusal))
	equal(agency, "a call's late result", store.SagaFinished, refusal)

	// Both read their topics again from the start, and the participant tries every command that it has no record of.
	for f, name := range map[*fixture]string{agency: "agency.replies", desk: "desk.commands"} {
		equal(f, "reset", nil, f.ResetConsumer(ctx, name, admin.Reset{}))
	}
	agency.await(`EXISTS (SELECT FROM consumer_cursors WHERE aggregate_id = $1::text) AND EXISTS (SELECT FROM consumer_positions WHERE next_offset = end_offset)`, garbled.Aggregate.ID)
	desk.await(`(SELECT count(*) FROM consumer_cursors) = 8 AND (SELECT count(*) FROM parked) = 1`)

	agencyAfter, deskAfter := agency.dump(), desk.dump()
	equal(agency, "traces in the saga's database", nil, tracesIn(agencyAfter, secret))
	equal(desk, "traces in the participant's", nil, tracesIn(deskAfter, secret))
	equal(agency, "the other saga", tracesIn(agencyBefore, bystander), tracesIn(agencyAfter, bystander))
	equal(desk, "the other saga's commands", tracesIn(deskBefore, bystander), tracesIn(deskAfter, bystander))
}

func TestASagaIsNotErasedWhileAParticipantOwesItAReply(t *testing.T) {
	f := setUp(t)
	const ref = `{"command_id":"c","saga_id":"trip-7","instance":"i"}`
	f.run(store.SettleCommand("desk", "c", store.SagaCommand{Status: "deferred", Name: "Book", ReplyTo: "replies", Reply: ref}, ""))
	f.refusesSaga("trip-7", admin.ErrSagaRunning, "the reply to its command Book is deferred")
	f.run(store.SettleCommand("desk", "c", store.SagaCommand{Status: "done", Reply: ref}, ""))
	f.exec(`SELECT append('replies', 'i/desk', 'Reply', $1::bytea)`, []byte(ref))
	f.refusesSaga("trip-7", admin.ErrUnpublished, `version 1 of "replies/i/desk"`)
	f.publish()
	equal(f, "once it has gone out", admin.Erased{Events: 1, Replies: 1}, must(f.EraseSaga(t.Context(), "trip-7", admin.Erasure{})))
}
