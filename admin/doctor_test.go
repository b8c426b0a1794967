package admin_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
)

func TestDoctorNamesTheGrantsThatCureARole(t *testing.T) {
	f := setUp(t)
	config := f.db.Pool.Config()
	config.ConnConfig.RuntimeParams["role"] = "pg_monitor" // It always exists, and has nothing in our schema.
	pool := must(pgxpool.NewWithConfig(t.Context(), config))
	defer pool.Close()
	a := must(admin.New(pool, admin.Config{Schema: f.db.Schema}))

	f.append("a", 1)
	checkup := admin.Checkup{Broker: topicsLike{Replicas: 1, MaxMessageBytes: 2_000_000}}

	findings := must(a.Doctor(t.Context(), checkup))
	equal(f, "findings", []string{"grants", "grants", "unchecked", "unchecked", "unchecked"}, ourCodes(findings))
	for _, finding := range findings[:2] {
		equal(f, "asks to write", false, strings.Contains(finding.Do, "INSERT"))
		f.exec(finding.Do)
	}
	equal(f, "findings", []string{"no_relay", "topic_replicas"}, ourCodes(must(a.Doctor(t.Context(), checkup))))

	f.exec(`REVOKE SELECT ON backlog_candidates FROM pg_monitor`)
	equal(f, "findings", []string{"grants", "no_relay", "unchecked"}, ourCodes(must(a.Doctor(t.Context(), checkup))))
}

func TestDoctorSaysWhenItCannotSeeOtherRolesTransactions(t *testing.T) {
	f := setUp(t)
	f.begin(pgx.ReadCommitted)
	config := f.db.Pool.Config()
	config.ConnConfig.RuntimeParams["role"] = "pg_read_all_data"
	pool := must(pgxpool.NewWithConfig(t.Context(), config))
	defer pool.Close()
	findings := must(must(admin.New(pool, admin.Config{Schema: f.db.Schema})).Doctor(t.Context(), admin.Checkup{}))
	equal(f, "findings", []string{"unchecked", "no_relay"}, ourCodes(findings))
}

func TestDoctorJudgesTopics(t *testing.T) {
	f := setUp(t)
	f.append("a", 1)
	for code, spoil := range map[string]func(*topicsLike){
		"":                func(*topicsLike) {},
		"topic_compacted": func(t *topicsLike) { t.Compacted = true },
		"topic_replicas":  func(t *topicsLike) { t.Replicas, t.MinInSync = 1, 1 },
		"topic_in_sync":   func(t *topicsLike) { t.MinInSync = 1 },
		"topic_unclean":   func(t *topicsLike) { t.UncleanElection = true },
		"topic_size":      func(t *topicsLike) { t.MaxMessageBytes = 1_000_000 },
	} {
		topic := topicsLike{MaxMessageBytes: 1_048_588, Replicas: 3, MinInSync: 2}
		spoil(&topic)
		equal(f, "findings", strings.Fields("no_relay "+code), ourCodes(must(f.Doctor(t.Context(), admin.Checkup{Broker: topic}))))
	}
}

// ourCodes leaves out what depends on the shared server, and on other tests.
func ourCodes(findings []admin.Finding) []string {
	return slices.DeleteFunc(codes(findings), func(code string) bool { return code == "fsync" || code == "old_transaction" })
}

// topicsLike is a broker whose topics are all alike, and empty.
type topicsLike admin.Topic

func (like topicsLike) Describe(_ context.Context, names []string) (topics []admin.Topic, _ error) {
	for _, like.Name = range names {
		topics = append(topics, admin.Topic(like))
	}
	return topics, nil
}

func (topicsLike) Read(context.Context, string, func(outbox.Event)) error { return nil }

func TestDoctorPointsOutAnOldTransaction(t *testing.T) {
	f := setUp(t)
	old := f.begin(pgx.ReadCommitted)
	findings := must(f.Doctor(t.Context(), admin.Checkup{OldTransaction: time.Microsecond}))
	cure := fmt.Sprintf("pg_terminate_backend(%d)", old.Conn().PgConn().PID())
	if !slices.ContainsFunc(findings, func(f admin.Finding) bool { return strings.Contains(f.Do, cure) }) {
		t.Errorf("no %s in %+v", cure, findings)
	}
}

func TestDoctorListsAPreparedTransactionThatHoldsAVersion(t *testing.T) {
	t.Parallel()
	server := testharness.Postgres(t, localpg.Options{Settings: map[string]string{"max_prepared_transactions": "1"}})
	f := &fixture{T: t, db: inordertest.NewDBAt(t, server.URL())}
	f.Admin = must(admin.New(f.db.Pool, admin.Config{Schema: f.db.Schema}))
	f.exec(`BEGIN; SELECT append('order', 'a', 'Changed', ''); PREPARE TRANSACTION 'it''s late'`)

	var findings []admin.Finding
	testharness.Eventually(t, "it to be listed", func() bool {
		findings = slices.DeleteFunc(must(f.Doctor(t.Context(), admin.Checkup{})), func(f admin.Finding) bool { return f.Code != "prepared_transaction" })
		return len(findings) == 1
	})
	f.exec(findings[0].Advice[0].Command)
	equal(f, "backlog once it is committed", 1, f.status().Events)
}
