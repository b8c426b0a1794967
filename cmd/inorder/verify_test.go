package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/testharness"
)

func (f *fixture) producer() []string {
	return []string{"--producer", f.db.URL, "--producer-schema", f.db.Schema}
}

func (f *fixture) verify(wantCode int) string {
	f.Helper()
	return f.run(wantCode, "", append([]string{"verify", "--consumer=billing"}, f.producer()...)...)
}

// expire has the topic delete all that has been published.
func (f *fixture) expire() {
	testharness.Eventually(f, "an empty backlog", func() bool { return f.status().Events == 0 })
	client := f.kafkaAdmin()
	deleted := must(client.DeleteRecords(f.Context(), must(client.ListEndOffsets(f.Context(), f.topic)).Offsets()))
	deleted.Each(func(d kadm.DeleteRecordsResponse) { equal(f, "delete records", nil, d.Err) })
}

func TestMissedRecordsStayAProblemUntilTheyAreRepairedOrAccepted(t *testing.T) {
	f := setUp(t)
	f.relay()
	stop := f.replica("")
	f.append(1, "one")
	f.awaitEffects("one")
	f.contains(f.verify(0), "Whole.")
	miss := func(version int, payload string) admin.Finding {
		stop()
		f.append(version, payload)
		f.expire()
		f.contains(f.verify(exitFailed), "UNDECIDED", "no replica reads it")
		stop = f.replica("")
		return f.problem("consumer_missed")
	}

	missed := miss(2, "two")
	f.contains(missed.What, "missed 1 record")
	f.contains(f.verify(exitAmiss), "NOT WHOLE", "1 event never reached consumer billing")
	f.contains(f.paste(0, missed.Advice[0], f.producer()...), "repaired")
	f.awaitEffects("one two")

	missed = miss(3, "tri")
	f.exec(`DELETE FROM events`)
	f.contains(f.paste(exitAmiss, missed.Advice[0], f.producer()...), "the outbox has swept them")
	f.problem("consumer_missed")
	f.paste(0, missed.Advice[1])
	f.awaitEffects("one two")

	accept := append([]string{"verify", "--consumer=billing", "--accept"}, f.producer()...)
	f.contains(f.run(exitAmiss, "", append(accept, "--dry-run")...), "swept")
	f.contains(f.run(exitFailed, "n\n", accept...), "will do without")
	f.contains(f.run(0, "y\n", accept...), "accepted")
	f.append(4, "for")
	f.awaitEffects("one two for")
}

func TestProjectionIsRebuiltBesideItsReplicaAfterKafkaHasForgotten(t *testing.T) {
	f := setUp(t)
	f.relay()
	f.replica("")
	f.append(1, "one")
	f.append(2, "two")
	f.awaitEffects("one two")
	f.exec(`UPDATE effects SET payload = 'wrong'`)
	f.contains(f.run(0, "y\n", "consumers", "reset", "billing", "--truncate", "effects"), "will be emptied: effects")
	f.awaitEffects("one two")

	f.expire()
	f.append(3, "tri")
	f.awaitEffects("one two tri")
	f.run(0, "", "consumers", "reset", "billing", "--truncate", "effects", "--yes")
	f.problem("consumer_missed")
	f.run(0, "", append([]string{"verify", "--consumer=billing", "--repair"}, f.producer()...)...)
	f.awaitEffects("one two tri")

	f.run(0, "", "consumers", "reset", "billing", "--truncate", "effects", "--from=Now", "--yes")
	f.append(4, "for")
	f.awaitEffects("for")
	f.contains(f.verify(0), "before_start")
}

func TestVerifyRaisesNoAlarmUnderLiveLoad(t *testing.T) {
	f := setUp(t)
	f.relay()
	f.replica("")
	f.append(1, "one")
	f.awaitEffects("one")
	f.background(func(ctx context.Context) error {
		const sql = `SELECT append($1::text, id, 'Changed', ''), pg_sleep(0.002) FROM unnest(ARRAY[$2::text, 'hot']) id`
		for n := 0; ; n++ {
			if _, err := f.db.Pool.Exec(context.WithoutCancel(ctx), sql, f.topic, fmt.Sprint(n)); err != nil || ctx.Err() != nil {
				return err
			}
		}
	})
	for range 3 {
		f.contains(f.verify(0), "Whole.")
	}
}
