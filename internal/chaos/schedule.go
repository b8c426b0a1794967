package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A fault is one planned injection.
type fault struct {
	kind      kind
	target    target
	at, lasts time.Duration
	pick      int // chooses the broker or the topic
}

func (f fault) String() string {
	return fmt.Sprintf("%s: %s, %s", f.target.name, f.kind.name, f.lasts.Round(time.Second/10))
}

// end is when the fault's target should be ready for the next.
func (f fault) end() time.Duration { return f.at + f.lasts + seconds(f.kind.rest) }

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// schedule plans faults at random times, so that they overlap and sometimes coincide. Each is of the kind that has
// been used least among those with a free target, so that a short run too has some of each family.
func schedule(seed uint64, count int) (faults []fault, length time.Duration) {
	random := rand.New(rand.NewPCG(seed, 0))
	length = 20*time.Second + time.Duration(count)*1400*time.Millisecond
	times := make([]time.Duration, count)
	for i := range times {
		times[i] = time.Duration(random.Int64N(int64(length - 5*time.Second)))
	}
	slices.Sort(times)

	all, uses, busyUntil := kinds(), map[string]int{}, map[target]time.Duration{}
	var at time.Duration
	for len(faults) < count {
		at = max(at, times[len(faults)])
		var candidates []fault
		for _, k := range all {
			for _, t := range k.targets {
				lasts := seconds(k.least) + time.Duration(random.Int64N(int64(seconds(k.most-k.least))+1))
				f := fault{kind: k, target: t, at: at, lasts: lasts, pick: random.IntN(brokers * len(topics))}
				if busyUntil[t] <= at && f.end() <= max(at, length)+15*time.Second {
					candidates = append(candidates, f)
				}
			}
		}
		if len(candidates) == 0 {
			at += time.Second
			continue
		}
		random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
		f := slices.MinFunc(candidates, func(a, b fault) int {
			return cmp.Or(uses[a.kind.name]-uses[b.kind.name], uses[a.kind.family]-uses[b.kind.family])
		})
		uses[f.kind.name]++
		uses[f.kind.family]++
		busyUntil[f.target] = f.end()
		faults = append(faults, f)
	}
	return faults, max(at, length)
}
