package inordertest

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/outbox"
)

// ErrInjected is the error of a publish that [Faults] spoiled. A relay takes it for an outage.
var ErrInjected = errors.New("injected fault")

// Faults says how often a publisher or subscriber misbehaves. Each rate is a probability per attempt, from 0 to 1.
// The zero value injects nothing.
//
// An attempt's fate depends only on the seed, the event's aggregate and version, and the number of the attempt, so
// a seed gives each event the same faults however goroutines are scheduled.
type Faults struct {
	Seed uint64
	// Fail: a publish fails and stores nothing. A delivery does not happen, and is tried again later.
	Fail float64
	// LoseAck: a publish stores the message but fails. An acked message is delivered again.
	LoseAck float64
	// Duplicate: the message is stored, or delivered, twice.
	Duplicate float64
	// Reorder: a publish fails, as on a timeout, but its message lands after the next one that is stored.
	// A delivery waits for later messages to pass it.
	Reorder float64
	// MaxDelay is the longest random pause before an attempt.
	MaxDelay time.Duration
}

type fate struct {
	fail, loseAck, duplicate, reorder bool
	delay                             time.Duration
}

type dice struct {
	faults   Faults
	mu       sync.Mutex
	attempts map[uint64]uint64
}

func newDice(f Faults) *dice { return &dice{faults: f, attempts: map[uint64]uint64{}} }

func (d *dice) roll(msg *message.Message) fate {
	hash, meta := fnv.New64a(), msg.Metadata
	if version := meta[outbox.HeaderVersion]; version != "" { // an event's id is random, so it would spoil the seed
		fmt.Fprintln(hash, meta[outbox.HeaderAggregateType], meta[outbox.HeaderAggregateID], version)
	} else {
		fmt.Fprintln(hash, msg.UUID)
	}
	d.mu.Lock()
	d.attempts[hash.Sum64()]++
	fmt.Fprintln(hash, d.attempts[hash.Sum64()])
	d.mu.Unlock()

	f, random := d.faults, rand.New(rand.NewPCG(d.faults.Seed, hash.Sum64()))
	return fate{
		fail:      random.Float64() < f.Fail,
		loseAck:   random.Float64() < f.LoseAck,
		duplicate: random.Float64() < f.Duplicate,
		reorder:   random.Float64() < f.Reorder,
		delay:     time.Duration(random.Float64() * float64(f.MaxDelay)),
	}
}

// Publisher wraps a publisher with these faults. It never reports success for a message that was not stored.
func (f Faults) Publisher(publisher message.Publisher) message.Publisher {
	return &faultyPublisher{Publisher: publisher, dice: newDice(f)}
}

type faultyPublisher struct {
	message.Publisher
	dice *dice

	mu   sync.Mutex
	late []func()
}

func (p *faultyPublisher) Publish(topic string, messages ...*message.Message) error {
	for _, msg := range messages {
		if err := p.publish(topic, msg); err != nil {
			return err
		}
	}
	return nil
}

func (p *faultyPublisher) publish(topic string, msg *message.Message) error {
	fate := p.dice.roll(msg)
	retry.Sleep(msg.Context(), fate.delay)
	// Nobody waits for a stray copy, so its error goes nowhere.
	spare := msg.Copy()
	stray := func() { _ = p.Publisher.Publish(topic, spare) }

	if fate.fail {
		return fmt.Errorf("%w: the broker is unavailable", ErrInjected)
	}
	if fate.reorder {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.late = append(p.late, stray)
		return fmt.Errorf("%w: timed out", ErrInjected)
	}
	if err := p.Publisher.Publish(topic, msg); err != nil {
		return err
	}
	if fate.duplicate {
		stray()
	}
	p.mu.Lock()
	late := p.late
	p.late = nil
	p.mu.Unlock()
	for _, land := range late {
		land()
	}
	if fate.loseAck {
		return fmt.Errorf("%w: the ack was lost", ErrInjected)
	}
	return nil
}
