package ui

import (
	"math"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/ui/internal/scene"
)

func TestRateCountsEachEventOnceWhenItCommits(t *testing.T) {
	t.Parallel()
	s := scene.New(t)
	var tr trend
	expect := func(backlog int64, appended, published float64, estimated bool) {
		t.Helper()
		must(t, tr.extend(t.Context(), pg.DB{Pool: s.Pool, Schema: pg.Schema(s.Schema)}, admin.Backlog{Events: backlog}))
		now := tr.samples[len(tr.samples)-1]
		took := now.at.Sub(tr.samples[max(len(tr.samples)-2, 0)].at).Seconds()
		a, p, slack := now.appended*took, now.published*took, 0.001
		if estimated {
			slack = 200
		}
		if math.Abs(a-appended) > slack || math.Abs(p-published) > slack || now.estimated != estimated {
			t.Errorf("%v appended and %v published (estimated: %v), want %v and %v (%v)", a, p, now.estimated, appended, published, estimated)
		}
	}
	s.Append("before", "Placed", 0)
	expect(1, 0, 0, false)

	slow, err := s.Pool.Begin(t.Context())
	must(t, err)
	defer slow.Rollback(t.Context())
	_, err = slow.Exec(t.Context(), `SELECT append('order', 'slow', 'Placed', '') FROM generate_series(1, 5)`)
	must(t, err)
	s.Append("quick", "Placed", 0)
	s.Append("quick", "Paid", 0)
	expect(3, 2, 0, false)
	must(t, slow.Commit(t.Context()))
	expect(1, 5, 7, false)
	expect(1, 0, 0, false)

	_, err = s.Pool.Exec(t.Context(), `INSERT INTO events (version, hash, shard, size, aggregate_type, aggregate_id, id, event_type, payload)
		SELECT n, 0, 0, 0, 'order', 'bulk', '', 'Placed', '' FROM generate_series(1, 25000) n`)
	must(t, err)
	expect(1, 25_000, 25_000, true)
}

func TestPlotLeavesAHoleWhereNobodyLooked(t *testing.T) {
	start := time.Now()
	at := func(second int, backlog float64, follows bool) sample {
		return sample{at: start.Add(time.Duration(second) * time.Second), backlog: backlog, follows: follows}
	}
	tr := trend{samples: []sample{at(0, 0, false), at(6, 150, true), at(42, 100, false), at(48, 50, true)}}
	p := tr.plots(true)[0]
	const want = "M20.00 100.0L20.00 100.0L30.00 25.0" + "M90.00 50.0L90.00 50.0L100.00 75.0"
	if p.Line != want || p.Top != "200" || p.Figure != "≈ 50" {
		t.Errorf("got %+v, want the line %s under 200, and ≈ 50", p, want)
	}
}
