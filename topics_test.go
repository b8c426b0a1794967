package inorder_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/relay"
)

func awaitTrouble(t *testing.T, app *inorder.Service, want string) {
	t.Helper()
	testharness.Eventually(t, "Health to say "+want, func() bool { return strings.Contains(fmt.Sprint(app.Health()), want) })
}

func TestHealthNamesAHandlerForAMisspelledType(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	config, _ := inMemory(t, db)
	app := newService(t, db, config)
	app.Consumer("plural").Handle("notes", "", pass)
	app.Consumer("swapped").Handle("note", "Ntoed", pass)
	foreign := app.Consumer("foreign")
	foreign.Handle("notes", "", pass)
	foreign.Ignore("note", "")
	start(t, app)
	note(t, app, "a")
	awaitTrouble(t, app, `consumer plural handles the aggregate type "notes", which it has never met, and not "note"`)
	awaitTrouble(t, app, `consumer swapped handles the event type "Ntoed", and passes over "Noted"`)
	if err := app.Health(); strings.Contains(fmt.Sprint(err), "foreign") {
		t.Errorf("a consumer that ignores the type is reported: %v", err)
	}
}

func setPolicy(t *testing.T, db *inordertest.DB, change store.Policy) {
	t.Helper()
	must(t, pg.DB{Pool: db.Pool, Schema: pg.Schema(db.Schema)}.Run(t.Context(), store.ReplacePolicy(change, false, new(store.Policy))...))
}

func TestTypeThatMovesToAnotherTopicIsReadThereOrReported(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	setPolicy(t, db, store.Policy{Topics: map[string]string{"note": "note"}})
	config, broker := inMemory(t, db)
	config.Consumers = map[string]inorder.ConsumerConfig{"prepared": {Topics: map[string]string{"note": "memos"}}}
	app := newService(t, db, config)
	app.Consumer("prepared").Handle("note", "", pass)
	app.Consumer("surprised").Handle("note", "", pass)
	start(t, app)
	broker.requireReads(t, "orders.prepared reads memos", "orders.prepared reads note", "orders.surprised reads note")

	setPolicy(t, db, store.Policy{Topics: map[string]string{"note": "memos"}})
	awaitTrouble(t, app, "consumer surprised does not read the topic memos")
	if err := app.Health(); strings.Contains(fmt.Sprint(err), "prepared") {
		t.Errorf("a consumer that reads both topics is reported: %v", err)
	}
}

// staging is a publisher of another cluster than the policy's.
type staging struct{ message.Publisher }

func (staging) ClusterID(context.Context) (string, error) { return "staging", nil }

func TestReplicaOnAnotherClusterIsRefusedBeforeItConsumes(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	setPolicy(t, db, store.Policy{Cluster: "production"})
	config, _ := inMemory(t, db)
	var subscribed atomic.Bool
	subscriber := config.Subscriber
	config.Publisher = staging{config.Publisher}
	config.Subscriber = func(group string) (message.Subscriber, error) {
		subscribed.Store(true)
		return subscriber(group)
	}
	app := newService(t, db, config)
	app.Consumer("billing").Handle("note", "", pass)
	requireError(t, app.Run(t.Context()), relay.ErrPolicy.Error())
	if subscribed.Load() {
		t.Error("it could have applied the other cluster's events")
	}
}
