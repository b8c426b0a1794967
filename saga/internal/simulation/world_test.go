package simulation

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/internal/testharness/schedule"
	"github.com/inorder/inorder/saga/internal/flow"
)

func TestEverySagaEndsWithAllOrNothingWhateverTheOrder(t *testing.T) { simulation.Test(t) }

func TestASeedReplaysExactly(t *testing.T) { simulation.TestReplay(t) }

type move = schedule.Move[*world]

var simulation = schedule.Simulation[*world]{
	Sagas: true, Steps: 150, New: newWorld, Check: (*world).check, Finish: (*world).finish,
	Expected: slices.Sorted(maps.Values(historyLines)),
	Moves: []move{
		{Weight: 14, Do: func(w *world) { w.work() }},
		{Weight: 4, Do: func(w *world) { w.serve() }},
		{Weight: 4, Do: func(w *world) { w.land() }},
		{Weight: 6, Do: func(w *world) { w.deliver() }},
		{Weight: 1, Do: func(w *world) { w.replyLate() }},
		{Weight: 3, Do: func(w *world) { w.pass(time.Second / 2 << w.Below(5)) }},
		{Weight: 3, Do: ofSaga((*saga).signalSome)},
	},
	Faults: []move{
		{Weight: 1, Do: (*world).crash},
		{Weight: 1, Do: func(w *world) { w.stop() }},
		{Weight: 1, Do: (*world).deploy},
		{Weight: 1, Do: (*world).jumpClock},
		{Weight: 2, Do: ofSaga(func(s *saga) { s.signal(amendment, nil) })},
		{Weight: 2, Do: ofSaga((*saga).resume)},
		{Weight: 2, Do: ofSaga((*saga).markDone)},
		{Weight: 1, Do: ofSaga((*saga).cancel)},
		{Weight: 1, Do: ofSaga((*saga).terminate)},
	},
}

func ofSaga(do func(*saga)) func(*world) {
	return func(w *world) { do(schedule.Pick(w.Run, w.sagas)) }
}

// world is a saga and its descendants, with all that is around them.
type world struct {
	*schedule.Run
	// now is the database's clock, and latest the furthest that it has been.
	now, latest time.Time
	// luck is how much likelier an attempt is to succeed than to go wrong in any one way.
	luck int
	// calm means that the faults have stopped.
	calm bool

	sagas   []*saga
	engines []*engine
	outside
}

func newWorld(r *schedule.Run) *world {
	w := &world{Run: r, luck: 3 << r.Below(4)}
	w.now = time.Unix(1e9, 0).UTC()
	w.latest = w.now
	for i := range 1 + r.Below(3) {
		w.engines = append(w.engines, &engine{number: i})
	}
	w.start(w.drawDefinition(0, true), nil)
	return w
}

// draw returns how an attempt goes.
func (w *world) draw(others ...flow.Event) flow.Event {
	if i := w.Below(w.luck + len(others)); !w.calm && i < len(others) {
		return others[i]
	}
	return flow.Done
}

func (w *world) unlucky() bool { return w.draw(flow.Failed) != flow.Done }

func (w *world) pass(d time.Duration) {
	if w.now = w.now.Add(d); w.now.After(w.latest) {
		w.latest = w.now
	}
}

func (w *world) jumpClock() {
	if w.OneIn(2) {
		w.pass(time.Hour)
		w.Saw("an hour passes")
	} else {
		w.pass(-5 * time.Second)
		w.Saw("the clock is set back")
	}
}

// saga is a saga's row, and what has really come of it.
type saga struct {
	*world
	id         string
	definition *definition
	depth      int
	row        model.Saga
	inbox      []flow.Message
	// flow is its progress as last saved. The engine that saved it remembers that, and others decode it.
	flow     *flow.Saga
	recalled *engine
	// parent has the step that started it.
	parent *effect
	ledger
}

func (s *saga) String() string { return "saga " + s.id }

func (w *world) start(d *definition, parent *effect) *saga {
	s := &saga{
		world: w, id: strconv.Itoa(len(w.sagas)), definition: d, parent: parent, flow: &flow.Saga{},
		row: model.Saga{Status: string(flow.Running), GoesForward: true, Due: w.now},
	}
	s.effects, s.owners = map[string]*effect{}, map[string]*effect{}
	w.sagas = append(w.sagas, s)
	w.Saw("%v starts, with the steps %v", s, d)
	return s
}

// post reports whether the saga's inbox has taken the message.
func (s *saga) post(m flow.Message) bool {
	if s.row.Post(string(m.Subject), s.now) != "" {
		return false
	}
	m.At = s.now
	s.inbox = append(s.inbox, m)
	return true
}

// patience is how many moves the work may take once the faults have stopped.
const patience = 3000

// finish stops the faults. Calls that were paused land once all else has ended.
func (w *world) finish() {
	w.Saw("the faults stop")
	w.calm = true
	w.settle()
	w.calls, w.paused = slices.DeleteFunc(w.paused, func(c *request) bool { return c.mute }), nil
	w.settle()
	for _, s := range w.sagas {
		s.checkEnd()
	}
}

// settle does what an operator and the senders of signals would, until no saga has anything due.
func (w *world) settle() {
	for range patience {
		if w.check(); w.work() || w.serve() || w.land() || w.deliver() || w.replyLate() {
			continue
		}
		var due time.Time
		for _, s := range w.sagas {
			s.unstick()
			for _, f := range s.listening() {
				if e := s.effectOf(f); !e.signalledFor.Equal(f.Due) { // Once for each wait, since it may be of no use.
					e.signalledFor = f.Due
					s.signal(f.Step.Signal, pathTo(f, s.flow.Frames))
				}
			}
			if due.IsZero() || !s.row.Due.IsZero() && s.row.Due.Before(due) {
				due = s.row.Due
			}
		}
		if due.IsZero() {
			return
		}
		w.pass(max(0, due.Sub(w.now)))
	}
	w.Failf("promise 5: a saga never ends")
}
