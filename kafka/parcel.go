package kafka

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/inorder/inorder/publish"
)

// parcel is one record of a Send, on its way. It is in one queue or one request
// at a time, and belongs to whoever holds that.
type parcel struct {
	publish.Record
	call     *call
	index    int
	size     int
	maxBatch int // The most records that its batch may have: halved to find an invalid one.
	retries  int
	reported atomic.Bool
}

// call is what the parcels of one Send share.
type call struct {
	ctx        context.Context
	report     func(index int, err error)
	unreported atomic.Int64
	unwatch    func() bool
}

// newParcels wraps records, and gives up on them when ctx ends, wherever they are.
func newParcels(ctx context.Context, records []publish.Record, report func(int, error)) []*parcel {
	c := &call{ctx: ctx, report: report}
	c.unreported.Store(int64(len(records)))
	all, parcels := make([]parcel, len(records)), make([]*parcel, len(records))
	for i, record := range records {
		all[i] = parcel{Record: record, call: c, index: i, size: sizeOf(record.Event), maxBatch: math.MaxInt}
		parcels[i] = &all[i]
	}
	c.unwatch = context.AfterFunc(ctx, func() {
		for i := range all {
			if all[i].reported.CompareAndSwap(false, true) {
				report(i, ctx.Err())
			}
		}
	})
	return parcels
}

// abandoned reports whether the caller has stopped waiting.
func (p *parcel) abandoned() bool { return p.call.ctx.Err() != nil }

// finish reports the parcel's fate, unless its context did so first.
func (p *parcel) finish(err error) {
	p.Event = nil // A slow sibling keeps the parcel alive.
	if !p.reported.CompareAndSwap(false, true) {
		return
	}
	if p.call.unreported.Add(-1) == 0 {
		p.call.unwatch()
	}
	p.call.report(p.index, err)
}

func finishAll(parcels []*parcel, err error) {
	for _, p := range parcels {
		p.finish(err)
	}
}
