package main

import (
	"strings"
	"testing"
)

func TestEraseAsksFirstAndSaysWhatItDidOrWhyNot(t *testing.T) {
	f := setUp(t)
	f.append(1, "secret")
	f.contains(f.run(exitFailed, "", "erase", f.topic, "42", "--yes"), "would lose an unpublished event", "version 1")
	f.contains(f.run(exitFailed, "", "erase", f.topic, "43", "--dry-run"), "nothing in this database has that name")
	f.contains(f.run(exitFailed, "", "sagas", "erase", "42", "--yes"), `erase saga "42": nothing in this database has that name`)
	f.run(exitUsage, "", "erase", f.topic, "", "--yes")
	f.relay()
	f.awaitHealth()

	f.contains(f.run(0, "", "erase", f.topic, "42", "--dry-run", "--yes", "--json"), `"events": 1`)
	f.contains(f.run(exitFailed, "n\n", "erase", f.topic, "42"), "would erase "+f.topic+"/42 for good: 1 event", "nothing was changed")
	f.contains(f.run(0, "y\n", "erase", f.topic, "42", "--note=request 17"), "erased "+f.topic+"/42: 1 event")
	f.contains(f.run(0, "", "erase", f.topic, "42", "--yes"), "no stored data")
	f.contains(f.run(0, "", "audit"), "erase aggregate", "request 17")

	timeline := f.run(0, "", "inspect", "42")
	f.contains(timeline, "version 1 of "+f.topic+"/42 appended: published within", "and since erased")
	f.lacks(timeline, "skipped")
}

func TestTheCommandsThatARefusalGivesFreeAnErasureAfterARollback(t *testing.T) {
	f := setUp(t)
	f.append(1, "secret")
	f.relay()
	f.awaitHealth()
	f.exec(`INSERT INTO consumers (name) VALUES ('mailer')`)
	f.exec(`INSERT INTO consumer_types (consumer, aggregate_type, event_type, state) VALUES ('mailer', $1::text, '', 'handled'), ('mailer', 'foreign', '', 'handled')`, f.topic)
	f.exec(`INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('mailer', 'foreign', '', false), ('mailer', 'kept', '', false);
		INSERT INTO consumer_replicas (consumer, topic, id, expires_at) VALUES ('mailer', 'kept', 'one', now() + '1 hour');
		INSERT INTO consumer_cursors (consumer, aggregate_type, aggregate_id, next_version, last_id, latest_at) VALUES ('mailer', 'foreign', '42', 2, '', now())`)
	for _, aggregateType := range []string{f.topic, "foreign"} {
		refusal := f.run(exitFailed, "", "erase", aggregateType, "42", "--yes")
		f.contains(refusal, "`inorder ")
		f.run(0, "y\n", strings.Fields(strings.Split(refusal, "`")[1])[1:]...)
		f.run(0, "", "erase", aggregateType, "42", "--yes")
	}
}

func TestAnErasureNamesTheParkedEventsThatItGivesUp(t *testing.T) {
	f := setUp(t)
	f.exec(`INSERT INTO parked (consumer, aggregate_type, aggregate_id, version, id, event_type, created_at, previous_id, headers, payload, topic, cause, attempts, last_error)
		SELECT 'mailer', 'customer', '42', version, version, type, now(), '', '{}', 'secret', '', cause, 0, ''
		FROM (VALUES (1, 'Moved', 'unhandled'), (2, 'Deleted', 'gap')) e(version, type, cause)`)
	f.contains(f.run(0, "y\n", "erase", "customer", "42"),
		`consumer mailer would never apply what it has parked of type "Moved": 1 with the cause unhandled`,
		`consumer mailer would never apply what it has parked of type "Deleted": 1 with the cause gap`,
		`consumer mailer will never apply what it has parked of type "Deleted"`)
}

func TestAnErasedSagaIsShownAsErased(t *testing.T) {
	f := setUp(t)
	engine := f.sagaEngine(trip)
	f.background(engine.Run)
	f.startTrip(engine.Client, "42")
	f.run(0, "", "sagas", "signal", "42", "verdict", `{"Approved":true}`)
	must(engine.Wait(t.Context(), "42"))
	f.lacks(f.run(0, "", "sagas", "show", "42"), "erased")
	f.contains(f.run(0, "y\n", "sagas", "erase", "42", "--unread"), "the replica lacks its handler, or the handler fails")
	f.contains(f.run(0, "", "audit"), "consumers were not waited for")
	f.contains(f.run(0, "", "sagas", "show", "42"), "erased")
	f.contains(f.run(0, "", "sagas", "list"), "erased")
}
