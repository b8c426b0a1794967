// Package flow makes a saga's decisions. It does no I/O, reads no clock and
// calls no author's code: it is told what happened, and says what to do next.
//
// A definition is a tree of [Step]. A saga's [Progress] has a [Frame] for each step
// that it has reached. The caller uses them like this:
//
//  1. [Load] joins the two.
//  2. [Saga.Receive] takes each message that has come since the last save.
//  3. [Saga.Next] returns a frame that is due. The caller acts on it, reports the
//     outcome with a method of report.go, such as [Saga.Done], and asks again.
//  4. The caller saves the progress and the log, and returns at [Saga.Wake].
//
// To turn back is to undo the steps taken so far, last first. A whole saga can, and
// so can one branch of a Fallback or a Race.
package flow

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Status is where a whole saga stands.
type Status string

// The statuses.
const (
	Running      Status = "running"
	Compensating Status = "compensating"
	Completed    Status = "completed"
	Compensated  Status = "compensated"
	Terminated   Status = "terminated"
	Stuck        Status = "stuck"
)

// Saga is a saga in memory, between loading it and saving it.
type Saga struct {
	Progress
	Instance string
	Now      time.Time
	// Log is what has happened since Load.
	Log []Entry

	steps, asides []*Step
	// end is how the saga has ended, once nothing is left to do.
	end Status
	// lastHeard is the time given to the last message received.
	lastHeard time.Time
	// replyOffset grows by a nanosecond with each reply, so that backdated replies keep their order.
	replyOffset time.Duration
	// queue is the frame that Next last returned, then the others that were due in the same phase.
	queue      []*Frame
	queuePhase Phase
}

// Load joins stored progress to its definition.
func Load(steps []*Step, progress Progress, instance string, now time.Time) (*Saga, error) {
	s := &Saga{Progress: progress, Instance: instance, Now: now, steps: steps}
	if i := slices.IndexFunc(steps, (*Step).Aside); i >= 0 {
		s.steps, s.asides = steps[:i], steps[i:]
	}
	if f := s.Aside; f != nil {
		name, _, _ := strings.Cut(f.Address, "[")
		if f.Step = s.aside(func(step *Step) bool { return step.Name == name }); f.Step == nil {
			return nil, misfit(f)
		}
	}
	return s, s.root().bind()
}

func misfit(f *Frame) error { return fmt.Errorf("step %q does not fit the definition", f.Address) }

// sequence pairs steps with the frames of those that have been reached.
type sequence struct {
	steps  []*Step
	frames *[]*Frame
	// suffix follows each step's name in its address, as "[2]" does in "seat[2]".
	suffix string
	// in is the branch that holds the frames, and owner the one that holds their state.
	in, owner *Branch
}

func (s *Saga) root() sequence { return sequence{steps: s.steps, frames: &s.Frames} }

// branch returns the sequence inside branch i of f.
func (q sequence) branch(f *Frame, i int) sequence {
	b := f.Branches[i]
	b.of = f
	owner := q.owner
	switch f.Step.Kind {
	case Each:
		owner = b
	case Repeat:
		i = b.Round
	default:
		return sequence{f.Step.Branches[i], &b.Frames, q.suffix, b, owner}
	}
	if b.suffix == "" {
		b.suffix = q.suffix + "[" + strconv.Itoa(i) + "]"
	}
	return sequence{f.Step.Branches[0], &b.Frames, b.suffix, b, owner}
}

// bind links stored frames to their steps and branches, which JSON leaves out.
func (q sequence) bind() error {
	for i, f := range *q.frames {
		if i >= len(q.steps) || f.Address != q.steps[i].Name+q.suffix {
			return misfit(f)
		}
		f.Step, f.Owner, f.in = q.steps[i], q.owner, q.in
		if f.Step.Kind != Each && f.Step.Kind != Repeat && len(f.Branches) > len(f.Step.Branches) {
			return misfit(f)
		}
		for j := range f.Branches {
			if err := q.branch(f, j).bind(); err != nil {
				return err
			}
		}
	}
	return nil
}

// BranchOf names the innermost branch around f that runs beside others, or is "".
func (s *Saga) BranchOf(f *Frame) string {
	for b := range f.around {
		if kind := b.of.Step.Kind; kind == Each || kind == Parallel || kind == Race {
			return b.of.Address + "/" + strconv.Itoa(slices.Index(b.of.Branches, b))
		}
	}
	return ""
}

// Key returns the idempotency key, or command id, of f in its present direction.
func (s *Saga) Key(f *Frame) string { return s.key(f, f.Undoing, f.Refusals) }

// Undoes returns the key of the action that f is undoing, or "".
func (s *Saga) Undoes(f *Frame) string {
	if !f.Undoing {
		return ""
	}
	return s.key(f, false, f.Redone)
}

// key has the form of a UUID, which some services insist on.
func (s *Saga) key(f *Frame, undo bool, refusals int) string {
	h := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%t/%d", s.Instance, f.Address, undo, refusals))
	h[6], h[8] = h[6]&0x0f|0x80, h[8]&0x3f|0x80
	key := fmt.Sprintf("%x-%x-%x-%x-%x", h[:4], h[4:6], h[6:8], h[8:10], h[10:16])
	// If the instance is a UUID of version 7, keys begin with its timestamp, so that they go to the end
	// of a participant's index. An older saga's instance is random, and its keys must not change.
	if version := len("01234567-89ab-"); len(s.Instance) > version && s.Instance[version] == '7' {
		return s.Instance[:version] + key[version:]
	}
	return key
}
