// Package schedule plays a simulated world from a seed, on one thread.
//
// A schedule is a list of steps. Each step draws its move, and all that the move
// chooses, from the seed and its own number alone. So steps can be left out
// without changing the others, which is how a failure shrinks.
package schedule

import (
	"fmt"
	"math/bits"
	"runtime/debug"
	"slices"
)

// Simulation is the rules of a world of type W.
type Simulation[W any] struct {
	// Sagas gives it every fourth seed, and otherwise it has the rest.
	Sagas bool
	// Steps is the usual length of a schedule. Each has from half of that to half as many again.
	Steps int
	New   func(*Run) W
	Moves []Move[W]
	// Faults are moves too, but each schedule has only some of them.
	Faults []Move[W]
	// Check follows every step, and Finish the last. Finish has the work done, with no more faults.
	Check, Finish func(W)
	// Expected are the lines that must occur, besides those that the source gives to [Run.Saw] as literals.
	Expected []string
	// Partial means that it has only some of the source's lines, and another simulation has them all.
	Partial bool
}

// Move is something that may happen in a step. Where it cannot, it does nothing.
type Move[W any] struct {
	Weight int
	Do     func(W)
}

// Run is one playing of a schedule.
type Run struct {
	state uint64
	// counts and story are kept only if they are not nil.
	counts map[string]int
	story  []string
}

// next is SplitMix64, whose state can be set for each step at no cost.
func (r *Run) next() uint64 {
	r.state += 0x9e3779b97f4a7c15
	z := (r.state ^ r.state>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func (r *Run) reseed(seed uint64, step int) {
	r.state = seed<<20 + uint64(step)
	r.state = r.next()
}

// Below draws a number from 0 to n-1.
func (r *Run) Below(n int) int {
	high, _ := bits.Mul64(r.next(), uint64(n))
	return int(high)
}

// OneIn is true once in n times.
func (r *Run) OneIn(n int) bool { return r.Below(n) == 0 }

// Pick draws an item, or returns the zero value if there is none.
func Pick[T any](r *Run, items []T) (item T) {
	if len(items) > 0 {
		item = items[r.Below(len(items))]
	}
	return item
}

// Take is Pick, and removes the item.
func Take[T any](r *Run, items *[]T) (item T, ok bool) {
	if len(*items) == 0 {
		return item, false
	}
	i := r.Below(len(*items))
	item = (*items)[i]
	*items = slices.Delete(*items, i, i+1)
	return item, true
}

// Saw adds a line to the story, if one is being told. Pointers and small numbers cost no allocation.
func (r *Run) Saw(format string, args ...any) {
	if r.counts != nil {
		r.counts[format]++
	}
	if r.story != nil {
		r.story = append(r.story, fmt.Sprintf(format, args...))
	}
}

// failure is a broken promise. Two are of one kind if they have the same format.
type failure struct{ kind, text string }

// Failf ends the run.
func (r *Run) Failf(format string, args ...any) {
	panic(&failure{format, fmt.Sprintf(format, args...)})
}

// The steps of a schedule are numbered after these.
const (
	setUpStep = iota
	finishStep
	firstStep
)

func (s *Simulation[W]) has(seed uint64) bool { return s.Sagas == (seed%4 == 0) }

// play plays a schedule without the steps that are left out, and returns how many it has in all.
func (s *Simulation[W]) play(r *Run, seed uint64, leftOut []bool) (steps int, failed *failure) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *failure:
			failed = cause
		default:
			failed = &failure{"panic", fmt.Sprintf("panic: %v\n%s", cause, debug.Stack())}
		}
	}()
	r.reseed(seed, setUpStep)
	steps = s.Steps/2 + r.Below(s.Steps)
	moves := s.weigh(r, make([]func(W), 0, 512))
	w := s.New(r)
	for step := range steps {
		if leftOut == nil || !leftOut[step] {
			r.reseed(seed, firstStep+step)
			Pick(r, moves)(w)
			s.Check(w)
		}
	}
	r.reseed(seed, finishStep)
	s.Finish(w)
	return steps, nil
}

// weigh lists each move as often as its weight. Some failures need a slow part, or many
// of one fault and none of another, so each schedule has its own weights and faults.
func (s *Simulation[W]) weigh(r *Run, moves []func(W)) []func(W) {
	add := func(move Move[W], times int) {
		for range move.Weight * times {
			moves = append(moves, move.Do)
		}
	}
	for _, move := range s.Moves {
		add(move, 1+r.Below(3))
	}
	rarity := 1 + r.Below(4)
	for _, fault := range s.Faults {
		if r.OneIn(rarity) {
			add(fault, 1+r.Below(rarity))
		}
	}
	return moves
}

// shrink leaves out ever shorter stretches of steps, for as long as the same kind of failure remains.
func (s *Simulation[W]) shrink(seed uint64, steps int, kind string) (leftOut []bool) {
	leftOut = make([]bool, steps)
	for length, shrunk := steps, true; length > 1 || shrunk; {
		length, shrunk = max(length/2, 1), false
		for from := 0; from < steps; from += length {
			trial := slices.Clone(leftOut)
			for step := from; step < min(from+length, steps); step++ {
				trial[step] = true
			}
			if slices.Equal(trial, leftOut) {
				continue
			}
			if _, failed := s.play(&Run{}, seed, trial); failed != nil && failed.kind == kind {
				leftOut, shrunk = trial, true
			}
		}
	}
	return leftOut
}

// Story plays a seed and tells what happened, a line at a time. If it fails, the
// story is of the fewest steps found that fail in the same way, and ends with the failure.
func (s *Simulation[W]) Story(seed uint64) (story []string, ok bool) {
	var leftOut []bool
	if steps, failed := s.play(&Run{}, seed, nil); failed != nil {
		leftOut = s.shrink(seed, steps, failed.kind)
	}
	r := &Run{story: []string{}}
	if _, failed := s.play(r, seed, leftOut); failed != nil {
		return append(r.story, "FAILED: "+failed.text), false
	}
	return r.story, true
}
