package admin_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// release returns a replica of mailer with one handler, which notes each event's version and payload.
func (f *fixture) release(aggregateType, eventType string, seen *[]string) *consumer.Consumer {
	c := must(consumer.New(f.db.Pool, consumer.Config{Name: "mailer", Schema: f.db.Schema, Logger: slog.New(slog.DiscardHandler)}))
	c.Handle(aggregateType, eventType, func(_ context.Context, _ pgx.Tx, e outbox.Event) error {
		*seen = append(*seen, fmt.Sprintf("%d %s", e.Version, e.Payload))
		return nil
	})
	return c
}

// readTopic runs a consumer on the topic order until it has acked the records, and stops it.
func (f *fixture) readTopic(c *consumer.Consumer, events ...*outbox.Event) {
	f.Helper()
	topic := gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, watermill.NopLogger{})
	router := must(message.NewRouter(message.RouterConfig{}, watermill.NopLogger{}))
	c.AddTo(router, "order", topic)
	ctx, stop := context.WithCancel(f.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		defer stop()
		if err := router.Run(ctx); err != nil {
			f.Error(err)
		}
	})
	select {
	case <-router.Running():
	case <-ctx.Done():
		f.FailNow()
	}
	for _, e := range events {
		equal(f, "publish", nil, topic.Publish("order", e.Message()))
	}
}

func TestAHandlerThatIsAddedAfterAnErasurePassesOverTheErasedEvents(t *testing.T) {
	for name, tc := range map[string]struct{ before, after store.EventType }{
		"for another aggregate type": {store.EventType{Aggregate: "invoice"}, store.EventType{Aggregate: "order"}},
		"for another event type":     {store.EventType{Aggregate: "order", Event: "Paid"}, store.EventType{Aggregate: "order", Event: "Changed"}},
		"for every event type":       {store.EventType{Aggregate: "order", Event: "Paid"}, store.EventType{Aggregate: "order"}},
		"for every aggregate type":   {store.EventType{Aggregate: "invoice"}, store.EventType{Event: "Changed"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			var seen []string
			f.write("bob", "b1", bystander)
			f.write("ada", "a1", secret)
			f.publish()
			f.feed(f.release(tc.before.Aggregate, tc.before.Event, &seen), f.broker, "bob")
			f.erase("ada")
			f.write("ada", "a2", "new")
			f.publish()
			f.feed(f.release(tc.after.Aggregate, tc.after.Event, &seen), f.broker, "ada")
			equal(f, "applied", []string{`2 "new"`}, seen)
		})
	}
}

func TestEventsThatNobodyWasReadingAreErasedToo(t *testing.T) {
	for name, giveUp := range map[string]func(*fixture){
		"the topic was deleted": func(f *fixture) { equal(f, "delete", nil, f.DeleteReading(f.Context(), "mailer", "order", "")) },
		"the type was ignored":  func(f *fixture) { must(f.IgnoreType(f.Context(), "mailer", "order", "", "")) },
	} {
		t.Run(name, func(t *testing.T) {
			shop := setUp(t)
			mail := openOn(t, inordertest.NewDB(t))
			event := func(version int) *outbox.Event { return shop.broker.of("ada")[version-1].Event }
			var seen []string
			shop.write("ada", "a1", "one")
			shop.write("ada", "a2", secret)
			shop.write("ada", "a3", secret)
			shop.publish()
			mail.readTopic(mail.release("order", "", &seen), event(1))
			giveUp(mail)
			mail.erase("ada")
			shop.write("ada", "a4", "new")
			shop.publish()

			mail.readTopic(mail.release("order", "", &seen), event(3))
			equal(mail, "out of turn, it is parked as a marker", true, mail.holds(`(SELECT payload = '' FROM parked)`))
			replica := mail.release("order", "", &seen)
			mail.readTopic(replica, event(2))
			equal(mail, "the new event", nil, replica.Apply(t.Context(), *event(4)))
			equal(mail, "applied", []string{`1 "one"`, `4 "new"`}, seen)
		})
	}
}

func TestAnEventThatWasPublishedAfterAnErasureIsNewToTheConsumersThatItWaitedFor(t *testing.T) {
	shop := setUp(t)
	mail := openOn(t, inordertest.NewDB(t))
	var seen []string
	shop.write("ada", "a1", secret)
	shop.publish()
	mail.feed(mail.reader("mailer", recording(&seen)), shop.broker, "ada")
	shop.write("ada", "a2", "late")
	mail.erase("ada")
	shop.publish()
	mail.feed(mail.reader("mailer", failing), shop.broker, "ada")
	equal(mail, "it is kept whole", true, mail.holds(`(SELECT payload = '"late"' FROM parked)`))
}

func TestAnEventThatIsCommittedAfterItsOwnDatabasesErasureIsNewToEveryConsumer(t *testing.T) {
	f := setUp(t)
	var seen []string
	f.write("ada", "a1", secret)
	f.publish()
	appending := f.begin(pgx.ReadCommitted)
	must(appending.Exec(t.Context(), `SELECT append('order', 'ada', 'Changed', '"late"')`))
	f.erase("ada")
	equal(f, "commit", nil, appending.Commit(t.Context()))
	f.publish()
	f.feed(f.reader("new", recording(&seen)), f.broker, "ada")
	equal(f, "applied", []string{"2 late"}, seen)
}

func TestAnUnreadEventThatCannotBeAppliedAtOnceIsLostAsTheRefusalSays(t *testing.T) {
	f := setUp(t)
	var seen []string
	f.write("bob", "b1", bystander)
	f.write("ada", "a1", secret)
	f.publish()
	f.feed(f.release("order", "Changed", &seen), f.broker, "bob")
	f.refusesUnread("ada", "is lost if it comes out of turn, the replica lacks its handler")
	f.eraseUnread("ada")
	f.feed(f.release("order", "Paid", &seen), f.broker, "ada")
	equal(f, "only a marker is left", true, f.holds(`(SELECT (event_type, payload) = ($1::text, '') FROM parked)`, outbox.Skipped))
}

func TestARepairPassesOverErasedEventsOnlyIfTheirOwnTopicWasNotRead(t *testing.T) {
	const addTopic = `INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('billing', $1, '', false)`
	for name, tc := range map[string]struct {
		givenUp        bool
		added, effects string
	}{
		"the topic is given up":  {true, "invoices", "ada1"},
		"the topic is back":      {true, "order", "ada1"},
		"another topic is added": {false, "invoices", "ada1 ada2"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			b := f.billing(consumer.FromVersionOne)
			f.append("ada", 1, 2)
			f.publish()
			b.deliver("ada", 1)
			if tc.givenUp {
				b.exec(`DELETE FROM consumer_replicas; DELETE FROM consumer_topics`)
			}
			must(b.Erase(t.Context(), order("ada"), admin.Erasure{Unread: true}))
			b.exec(addTopic, tc.added)

			must(b.Verify(t.Context(), admin.Verification{Producer: f.Admin, Consumer: "billing", Repair: true, Patience: time.Millisecond}))
			b.awaitEffects(tc.effects)
			equal(f, "the cursor is past both", true, b.holds(`(SELECT next_version = 3 FROM consumer_cursors)`))
		})
	}
}
