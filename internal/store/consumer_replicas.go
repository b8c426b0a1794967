package store

import (
	"time"

	"github.com/inorder/inorder/internal/pg"
)

// ReportEvery is how often a consumer's replica reports, and replicaLifeSQL is how long it then counts as alive.
const (
	ReportEvery    = 2 * time.Second
	replicaLifeSQL = `interval '15 seconds'`
)

// Subscription is one replica's reading of one topic.
type Subscription struct {
	Consumer, Topic, Replica string
	// Group is empty if the subscriber does not say.
	Group      string
	Positioned bool
}

// Report says that the replica is alive, and for how long it has been stalled, if it is.
func (s Subscription) Report(stalledFor time.Duration) []pg.Statement {
	return []pg.Statement{
		pg.Exec(`
			INSERT INTO inorder.consumer_topics (consumer, topic, group_name, positioned) VALUES ($1::text, $2::text, $3::text, $4::boolean)
			ON CONFLICT (consumer, topic) DO UPDATE SET group_name = excluded.group_name, positioned = excluded.positioned, seen_at = now()`,
			s.Consumer, s.Topic, s.Group, s.Positioned),
		pg.Exec(`
			INSERT INTO inorder.consumer_replicas (consumer, topic, id, expires_at, stalled_since)
			VALUES ($1::text, $2::text, $3::text, now() + `+replicaLifeSQL+`, now() - nullif($4::bigint, 0) * interval '1 ms')
			ON CONFLICT (consumer, topic, id) DO UPDATE SET expires_at = excluded.expires_at, stalled_since = excluded.stalled_since`,
			s.Consumer, s.Topic, s.Replica, stalledFor.Milliseconds()),
		pg.Exec(`DELETE FROM inorder.consumer_replicas WHERE consumer = $1::text AND topic = $2::text AND expires_at < now()`, s.Consumer, s.Topic),
	}
}

// Leave says that the replica has stopped.
func (s Subscription) Leave() pg.Statement {
	return pg.Exec(`DELETE FROM inorder.consumer_replicas WHERE consumer = $1::text AND topic = $2::text AND id = $3::text`,
		s.Consumer, s.Topic, s.Replica)
}

// FindRival looks for a live replica that reads the topic with the same name in
// another group, or with another name in the same group. It sets only those two fields.
func (s Subscription) FindRival(rival *Subscription) pg.Statement {
	return pg.Exec(`
		SELECT consumer, group_name FROM inorder.consumer_topics t
		WHERE topic = $2::text AND '' NOT IN (group_name, $3::text) AND (consumer = $1::text) <> (group_name = $3::text)
			AND EXISTS (SELECT FROM inorder.consumer_replicas WHERE consumer = t.consumer AND topic = t.topic AND expires_at >= now())
		LIMIT 1`, s.Consumer, s.Topic, s.Group).Into(&rival.Consumer, &rival.Group)
}
