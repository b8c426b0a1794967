package saga_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/saga"
)

func contains(err error, want string) bool { return err != nil && strings.Contains(err.Error(), want) }

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if !contains(err, want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func nothing[S any]() saga.Step[S] {
	return saga.Local[S]{Name: "a", Do: func(context.Context, *saga.Tx, *S) error { return nil }}
}

func TestStateThatJSONWouldNotStoreWholeIsRefused(t *testing.T) {
	t.Parallel()
	type charge struct {
		Cents int
		id    string
	}
	type nested struct{ Charges map[string][]*charge }
	type failed struct{ Err error }
	type base struct{ ID string }
	type shadowing struct {
		base
		ID string
	}
	_ = charge{id: ""}
	wantPanic(t, "charge.id is not exported", func() { saga.Define("job", nothing[charge]()) })
	wantPanic(t, "nested.Charges.id is not exported", func() { saga.Define("job", nothing[nested]()) })
	wantPanic(t, "Err is an interface", func() { saga.Define("job", nothing[failed]()) })
	wantPanic(t, `shares the JSON name "ID"`, func() { saga.Define("job", nothing[shadowing]()) })
	wantPanic(t, `step "each": saga_test.charge.id`, func() {
		saga.Define[job]("job", saga.Each[job, charge]{Name: "each", Of: func(job) []charge { return nil }, Steps: []saga.Step[charge]{nothing[charge]()}})
	})

	type sound struct {
		base
		At    time.Time
		Next  *sound
		Any   any
		cache string `json:"-"`
	}
	_ = sound{cache: ""}
	saga.Define("job", nothing[sound]())
}

func TestStateThatInheritsItsJSONFromOneFieldIsRefused(t *testing.T) {
	t.Parallel()
	type payment struct {
		time.Time
		Cents int
	}
	type date struct{ time.Time }
	wantPanic(t, "payment embeds time.Time", func() { saga.Define("job", nothing[[]payment]()) })
	saga.Define("job", nothing[date]())
}

func TestRequestOrAnswerThatJSONWouldNotCarryWholeIsRefused(t *testing.T) {
	t.Parallel()
	type receipt struct{ id string }
	type foreign struct{ Buffer strings.Builder }
	keep := func(j *job, r *receipt) { j.note(r.id) }
	charge := func(context.Context, saga.Attempt, job) (*receipt, error) { return &receipt{"r-1"}, nil }
	for _, step := range (steps{
		saga.External[job]{Name: "a", Do: saga.Invoke(charge, keep)},
		saga.Remote[job]{Name: "a", Do: saga.Call(saga.NewCommand[int, *receipt]("p", "Do"), func(job) int { return 0 }, keep)},
		saga.Remote[job]{Name: "a", Do: saga.Call(saga.NewCommand[[]receipt, int]("p", "Do"), func(job) []receipt { return nil }, nil)},
		saga.Wait[job]{Name: "a", For: saga.Receive[job](saga.NewSignal[receipt]("paid"), nil)},
	}) {
		wantPanic(t, "receipt.id is not exported", func() { saga.Define("job", step) })
	}
	saga.Define[job]("job",
		saga.External[job]{Name: "unrecorded", Do: saga.Invoke(charge, nil)},
		saga.Wait[job]{Name: "foreign", For: saga.Receive[job](saga.NewSignal[foreign]("paid"), nil)},
	)
}

// charging waits, in the saga and in each branch, and then writes what it would charge.
func charging[S, E any](lines func(S) []E, cents func(S) string) *saga.Definition[S] {
	return saga.Define[S]("order.v1",
		saga.Each[S, E]{Name: "lines", Of: lines, Steps: []saga.Step[E]{saga.Wait[E]{Name: "nap", Sleep: time.Hour}}},
		saga.Local[S]{Name: "charge", Do: func(ctx context.Context, tx *saga.Tx, s *S) error { return write(ctx, tx, tx.SagaID, cents(*s)) }},
	)
}

func TestCodeThatCannotReadAStateWholeLeavesItForCodeThatCan(t *testing.T) {
	t.Parallel()
	type line struct{ SKU string }
	type order struct {
		Cents  string
		Coupon string
	}
	lines := func(order) []line { return []line{{"x"}} }
	original := charging(lines, func(o order) string { return o.Cents })

	type renamed struct{ Amount, Coupon string }
	type retyped struct {
		Cents  int
		Coupon string
	}
	type undeclared struct{ Cents string }
	type declared struct {
		Cents  string
		Coupon saga.Dropped `json:",omitzero"`
		Added  int
	}
	type otherLine struct{ Article string }
	for name, c := range map[string]struct {
		changed saga.AnyDefinition
		problem string
	}{
		"renamed":           {charging(func(renamed) []line { return nil }, func(r renamed) string { return r.Amount }), `no field "Cents"`},
		"retyped":           {charging(func(retyped) []line { return nil }, func(retyped) string { return "0" }), "Cents of type int"},
		"dropped":           {charging(func(undeclared) []line { return nil }, func(undeclared) string { return "0" }), `no field "Coupon"`},
		"in an element":     {charging(func(order) []otherLine { return nil }, func(order) string { return "0" }), `no field "SKU"`},
		"declared or added": {charging(func(declared) []line { return nil }, func(d declared) string { return d.Cents }), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDB(t)
			old, changed := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, original), newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, c.changed)
			start(t, db.Pool, old.Client, original, "1", order{"1999", "spring"})
			settle(t, old)
			skip(t, db, "2 hours")
			settle(t, changed)
			if c.problem != "" {
				if problem := must(old.Get(t.Context(), "1")).Problem; !strings.Contains(problem, c.problem) {
					t.Errorf("got problem %q, want %q", problem, c.problem)
				}
				equal(t, must(old.InFlight(t.Context()))[0].Blocked, 1)
				wantEffects(t, db.Pool, "1")
				skip(t, db, "3 hours")
				settle(t, old)
			}
			done := must(original.Get(t.Context(), old.Client, "1"))
			equal(t, []any{done.Status, done.Problem, done.State}, []any{saga.Completed, "", order{"1999", "spring"}})
			wantEffects(t, db.Pool, "1", "1999")
		})
	}
}
