package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
)

func TestDoctorNamesTheGrantsThatCureARole(t *testing.T) {
	f := setUp(t)
	config := f.db.Pool.Config()
	config.ConnConfig.RuntimeParams["role"] = "pg_monitor" // It always exists, and has nothing in our schema.
	pool := must(pgxpool.NewWithConfig(t.Context(), config))
	defer pool.Close()
	a := must(admin.New(pool, admin.Config{Schema: f.db.Schema}))

	findings := must(a.Doctor(t.Context(), admin.Checkup{}))
	equal(f, "findings", []string{"grants", "grants"}, codes(findings))
	for _, finding := range findings {
		f.exec(finding.Do)
	}
	equal(f, "grants lacking", false, slices.Contains(codes(must(a.Doctor(t.Context(), admin.Checkup{}))), "grants"))
	must(a.Status(t.Context()))
	must(a.Seed(t.Context(), admin.Seeding{Query: `VALUES ('order', 'a', 1)`}))
}

func TestDoctorPointsOutAnOldTransaction(t *testing.T) {
	f := setUp(t)
	old := f.begin(pgx.ReadCommitted)
	findings := must(f.Doctor(t.Context(), admin.Checkup{OldTransaction: time.Microsecond}))
	cure := fmt.Sprintf("pg_terminate_backend(%d)", old.Conn().PgConn().PID())
	if !slices.ContainsFunc(findings, func(f admin.Finding) bool { return strings.Contains(f.Do, cure) }) {
		t.Errorf("no %s in %+v", cure, findings)
	}
}
