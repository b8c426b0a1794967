package rig

import (
	"context"
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/bench/report"
)

// Latency measures the time from a commit's return until a consumer has the
// event. A broker shows a record when it acks it, so this is the time to the
// ack, plus one fetch, taken in the same way for every side.
type Latency struct {
	Relay     Relay
	PerSecond int
	// WarmUp passes under the same load, before the first window.
	WarmUp time.Duration
	// Each of the Windows is one sample.
	Window  time.Duration
	Windows int
	// OldSnapshot keeps an unrelated snapshot open from the start.
	OldSnapshot bool
}

// arrival is when a consumer had an event of a transaction.
type arrival struct {
	tx uint64
	at time.Time
}

// Measure is the run.
func (m Latency) Measure(r *Run) {
	l := r.StartLive(m.Relay)
	if m.OldSnapshot {
		tx := Must(l.DB.Pool.BeginTx(r.Ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}))
		r.Cleanup(func() { _ = tx.Rollback(r.Ctx) }) // A failure closes the connection, which does as well.
		Must(tx.Exec(r.Ctx, `SELECT count(*) FROM pg_class`))
	}
	interval := eventsPerTx * time.Second / time.Duration(m.PerSecond)
	warmUp, window := int(r.Time(m.WarmUp)/interval), int(r.Time(m.Window)/interval)
	commits := make([]time.Time, warmUp+m.Windows*window)

	var (
		arrivals = make([]arrival, 0, len(commits)*eventsPerTx)
		arrived  atomic.Int64
		done     atomic.Int64
	)
	stopReading := l.Topics.tail(func(record *kgo.Record, at time.Time) {
		arrivals = append(arrivals, arrival{binary.BigEndian.Uint64(record.Value), at})
		arrived.Add(1)
	})
	r.Await("the consumer to start", func() bool { return arrived.Load() > 0 })
	r.Timed(l.DB, func(func()) {
		ctx, enough := context.WithCancel(r.Ctx)
		defer enough()
		Check(l.Write(ctx, interval, func(tx int) {
			if tx < len(commits) {
				commits[tx] = time.Now()
				if int(done.Add(1)) == len(commits) {
					enough()
				}
			}
		}))
		r.Await("the last event", func() bool { return int(arrived.Load()) >= l.Written() })
	})
	stopReading()
	duplicates := l.Audit()

	for first := warmUp; first < len(commits); first += window {
		sample := percentiles(commits[first:first+window], uint64(first), arrivals)
		sample[Duplicates] = duplicates
		r.Report(sample)
	}
}

// percentiles also gives the rate that the writers achieved, which shows if the
// machine was too slow for the schedule.
func percentiles(commits []time.Time, first uint64, arrivals []arrival) report.Sample {
	var waits []time.Duration
	for _, a := range arrivals {
		if a.tx >= first && a.tx-first < uint64(len(commits)) {
			waits = append(waits, max(a.at.Sub(commits[a.tx-first]), 0))
		}
	}
	slices.Sort(waits)
	span := slices.MaxFunc(commits, time.Time.Compare).Sub(slices.MinFunc(commits, time.Time.Compare))
	return report.Sample{
		P50: Millis(waits[len(waits)/2]), P99: Millis(waits[len(waits)*99/100]),
		Rate: float64(len(commits)*eventsPerTx) / span.Seconds(),
	}
}

// tail calls visit for each record as it arrives.
func (t *Topics) tail(visit func(*kgo.Record, time.Time)) (stop func()) {
	client := Must(kgo.NewClient(kgo.SeedBrokers(t.Brokers...), kgo.ConsumeTopics(t.Names...)))
	return t.run.Go(func(ctx context.Context) error {
		defer client.Close()
		for {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			now := time.Now()
			fetches.EachRecord(func(record *kgo.Record) { visit(record, now) })
		}
	})
}
