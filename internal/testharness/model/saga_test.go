package model_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness/model"
)

func TestASagasRowAnswersAsItsModelDoes(t *testing.T) {
	var (
		tw       = newTwin(t)
		id       string
		modelled model.Saga
		began    = time.Now()
	)
	start := func() {
		id, modelled = fmt.Sprint(tw.Uint64()), model.Saga{Status: "running", GoesForward: true, Due: began}
		definition := store.SagaDefinition{Name: "order", Steps: "[]", Signals: `{"paid":null}`}
		tw.run(store.StartSaga(store.NewSaga{SagaDefinition: definition, ID: id, State: "{}"}, new(string)))
	}
	post := func() {
		var refusal store.Refusal
		subject := pick(tw.Rand, "reply", "result", "signal", "cancel", "undo", "resume", "resolve", "terminate")
		tw.did("post %s", subject)
		tw.run(store.PostToSaga(store.SagaMessage{SagaID: id, Subject: subject, Name: "paid", JSON: `{"subject":""}`}, &refusal))
		tw.seen[string(refusal)] = true
		tw.same("the refusal", refusal, modelled.Post(subject, began))
	}
	update := func() {
		modelled = model.Saga{
			Status:    pick(tw.Rand, "running", "compensating", "completed", "compensated", "terminated", "stuck", "stuck"),
			Committed: tw.IntN(3) == 0, GoesForward: tw.IntN(2) == 0, Due: pick(tw.Rand, time.Time{}, began.Add(24*time.Hour)),
		}
		tw.did("save %+v", modelled)
		locked := store.LockedSaga{ID: id, State: "{}"}
		tw.run(pg.Exec(`SELECT revision, inbox FROM sagas WHERE id = $1`, id).Into(&locked.Revision, &locked.Inbox))
		tw.run(store.UpdateSaga(&locked, store.SagaUpdate{
			Status: modelled.Status, State: "{}", Progress: "{}", Committed: modelled.Committed, GoesForward: modelled.GoesForward, Due: modelled.Due,
		}))
	}
	compare := func() {
		var (
			status string
			due    bool
		)
		tw.run(pg.Exec(`SELECT status, due_at <= saga_now() IS TRUE FROM sagas WHERE id = $1`, id).Into(&status, &due))
		tw.same("the status", status, modelled.Status)
		tw.same("whether it is due", due, modelled.Due.Equal(began))
	}
	tw.sequences(20, 30, start, compare, post, post, update)
	tw.wantSeen("", string(store.SagaFinished), string(store.CancelTooLate), string(store.SagaTurnedBack), string(store.SagaNotStuck))
}
