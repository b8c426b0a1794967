package model_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var times = flag.Int("times", 1, "how many times the usual number of sequences to compare")

// twin does each of a drawn sequence of operations to PostgreSQL and to the model. Its tests
// do not run in parallel, because one's snapshots would hold up another's moves.
type twin struct {
	*rand.Rand
	t   *testing.T
	db  pg.DB
	now time.Duration // the model's clock
	// story is what the present sequence has done, and seen what any has met.
	story []string
	seen  map[string]bool
	// over ends a sequence early.
	over bool
}

func newTwin(t *testing.T) *twin {
	t.Helper()
	db := inordertest.NewDB(t)
	return &twin{t: t, db: pg.DB{Pool: db.Pool, Schema: pg.Schema(db.Schema)}, seen: map[string]bool{}}
}

func (tw *twin) sequences(count, length int, begin, compare func(), operations ...func()) {
	defer func() {
		if cause := recover(); cause != nil {
			tw.t.Fatalf("%v\nafter:\n%s", cause, strings.Join(tw.story, "\n"))
		}
	}()
	for seed := range uint64(count * *times) {
		tw.Rand, tw.over = rand.New(rand.NewPCG(seed, 0)), false
		begin()
		tw.story = []string{fmt.Sprint("sequence ", seed)}
		for step := 0; step < length && !tw.over; step++ {
			told := len(tw.story)
			if pick(tw.Rand, operations...)(); len(tw.story) > told && !tw.over {
				compare()
			}
		}
	}
}

func (tw *twin) did(format string, args ...any) {
	tw.story = append(tw.story, fmt.Sprintf(format, args...))
}

func (tw *twin) same(what string, stored, modelled any) {
	if diff := cmp.Diff(stored, modelled, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		panic(fmt.Sprintf("%s (-PostgreSQL +model):\n%s", what, diff))
	}
}

func (tw *twin) wantSeen(cases ...string) {
	tw.t.Helper()
	for _, name := range cases {
		if !tw.seen[name] {
			tw.t.Errorf("no sequence met %q", name)
		}
	}
}

func (tw *twin) run(statements ...pg.Statement) { check(tw.db.Run(tw.t.Context(), statements...)) }

func (tw *twin) exec(sql string) {
	must(tw.db.Pool.Exec(tw.t.Context(), sql, pgx.QueryExecModeSimpleProtocol))
}

func pick[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

// check panics, so that the sequence's story is told.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
