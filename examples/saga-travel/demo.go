package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/examples/saga-travel/travel"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/saga"
)

const (
	replicas = 2
	// tripEvery is the time between customers.
	tripEvery = 200 * time.Millisecond
	// capacity is how many seats and rooms there are, where there are any.
	capacity = 100_000
)

// A demo is the three services, open for business on a stage.
type demo struct {
	*stage.Stage
	opts     options
	pools    map[string]*pgxpool.Pool
	agency   *inorder.Service
	sagas    *saga.Client
	booking  *saga.Definition[travel.Trip]
	provider provider
	cast     *stage.Cast
	visits   []visit
}

// runDemo returns nil only if the audit passes.
func runDemo(ctx context.Context, s *stage.Stage, opts options) error {
	d, err := open(ctx, s, opts)
	if err != nil {
		return err
	}
	var page string
	if opts.ui {
		if page, err = s.ServePage(ctx, d.pools[agency], ""); err != nil {
			return err
		}
		s.Printf("Page        %s\n", page)
	}
	if err := d.trade(ctx); err != nil {
		return err
	}
	if err := d.report(ctx); err != nil || !opts.ui {
		return err
	}
	s.Printf("\nThe page stays at %s until Ctrl-C.\n", page)
	<-ctx.Done()
	return stage.ErrClosingTime
}

func open(ctx context.Context, s *stage.Stage, opts options) (d *demo, err error) {
	d = &demo{Stage: s, opts: opts, pools: map[string]*pgxpool.Pool{}, visits: inventVisits(opts.trips)}
	common := role{Run: s.Name, DatabaseURL: s.DatabaseURL, Brokers: s.Kafka.Brokers()}
	for service, tables := range map[string]string{
		agency:  travel.AgencyTables,
		airline: travel.AirlineTables + fmt.Sprintf(`; INSERT INTO flights VALUES ('%s', %d), ('%s', 0)`, openFlight, capacity, fullFlight),
		hotels:  travel.HotelTables + fmt.Sprintf(`; INSERT INTO hotels VALUES ('%s', %[2]d), ('%s', %[2]d), ('%[4]s', 0)`, openHotel, capacity, otherHotel, fullHotel),
	} {
		common.Service = service
		if d.pools[service], err = s.CreateDatabase(ctx, common.name(), tables); err != nil {
			return nil, err
		}
	}
	for topic := range maps.Values(common.topics()) {
		if err := s.CreateTopic(ctx, topic); err != nil {
			return nil, err
		}
	}
	common.Service = agency
	if d.agency, err = common.service(d.pools[agency]); err != nil {
		return nil, err
	}
	d.sagas, d.booking = d.agency.Sagas(), common.booking()
	return d, d.startCast(ctx, common)
}

func (d *demo) startCast(ctx context.Context, common role) (err error) {
	if d.cast, err = d.NewCast(); err != nil {
		return err
	}
	webhooks := make([]string, replicas)
	for i := range webhooks {
		if webhooks[i], err = d.cast.Addr(); err != nil {
			return err
		}
	}
	announcing, stop := context.WithCancel(ctx)
	server := httptest.NewServer(d.provider.handler(announcing, webhooks))
	d.Later(func(context.Context) error { stop(); server.Close(); return nil })

	var processes []stage.Process
	for _, service := range []string{agency, airline, hotels} {
		for i := range replicas {
			r := common
			r.Service, r.Replica, r.ProviderURL, r.WebhookAddr = service, i+1, server.URL, webhooks[i]
			processes = append(processes, stage.Process{Name: r.String(), Service: service, Role: r})
		}
	}
	return d.cast.Start(processes...)
}

// trade books the trips, and returns once nothing is left in flight. Processes are killed until the last trip has begun.
func (d *demo) trade(ctx context.Context) error {
	d.Printf("\nBooking %d trips, while processes are killed at random (seed %d)\n", len(d.visits), d.opts.seed)
	group, trading := errgroup.WithContext(ctx)
	killing, stopKilling := context.WithCancel(trading)
	var begun, ended atomic.Int64
	group.Go(func() error {
		defer stopKilling()
		for _, v := range d.visits {
			group.Go(func() error {
				defer ended.Add(1)
				return d.play(trading, v)
			})
			begun.Add(1)
			retry.Sleep(trading, tripEvery)
		}
		return nil
	})
	group.Go(func() error {
		if err := d.cast.KillAtRandom(killing, rand.New(rand.NewPCG(d.opts.seed, 1))); err != nil {
			return err
		}
		return d.cast.Await(trading, "the trips to end", func() (bool, error) { return int(ended.Load()) == len(d.visits), nil })
	})
	group.Go(func() error {
		for began := time.Now(); int(ended.Load()) < len(d.visits) && retry.Sleep(trading, 2*time.Second); {
			d.Printf("%6.1fs  %4d begun %4d ended\n", time.Since(began).Seconds(), begun.Load(), ended.Load())
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if len(d.cast.Kills()) == 0 {
		return errors.New("no process was killed, so there is nothing to show; book more trips")
	}
	return d.cast.Await(ctx, "the last mails", func() (sent bool, err error) {
		const sql = `SELECT (SELECT count(*) FROM inorder.events WHERE aggregate_type = $1) <= (SELECT count(*) FROM mails)`
		err = d.pools[agency].QueryRow(ctx, sql, travel.MailWritten.AggregateType).Scan(&sent)
		return sent, err
	})
}

func (d *demo) report(ctx context.Context) error {
	e, err := d.gather(ctx)
	if err != nil {
		return err
	}
	if err := d.ShowTimeline(ctx, d.sagas, e.sagas[d.visits[0].id].Info); err != nil {
		return err
	}
	ends := map[string]int{}
	for _, v := range d.visits {
		ends[fmt.Sprintf("%s: %s", e.sagas[v.id].Status, v.title)]++
	}
	d.ShowCounts("Trips", ends)
	d.ShowCounts("Kills", d.cast.Kills())
	return d.ShowAudit("Audit, read back from the three databases and the payment provider", e.audit(d.visits))
}
