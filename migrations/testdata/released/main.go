// Command released is built inside a checkout of release 1d70eb5. Its argument
// says what to be: the maker of the fixture, a writer, or the running service.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/migrations/testdata/shop"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

var (
	ctx = context.Background()
	s   = &shop.Shop{
		Brokers: strings.Split(os.Getenv("KAFKA_BROKERS"), ","),
		Connect: (&shop.Pools{URL: os.Getenv("DATABASE_URL")}).Connect,
	}
)

func main() {
	map[string]func(){"fixture": makeFixture, "writer": write, "service": serve}[os.Args[1]]()
}

// write runs until SIGTERM, and ends at its first error. Its transactions take the tables in both orders.
func write() {
	stopped, _ := signal.NotifyContext(ctx, syscall.SIGTERM)
	pool := s.Connect("app")
	client := must(saga.NewClient(pool, ""))
	var writers sync.WaitGroup
	for w := range 2 {
		writers.Go(func() {
			for n := 0; stopped.Err() == nil; n++ {
				id := fmt.Sprint(w, "-", n)
				steps := [2]func(pgx.Tx){
					func(tx pgx.Tx) {
						event := shop.Event(id, "placed")
						event.ID = id
						must(outbox.Outbox{Notify: true}.Append(ctx, tx, event))
					},
					func(tx pgx.Tx) { must(s.Start(ctx, tx, client, id, "approve")) },
				}
				check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
					steps[w](tx)
					time.Sleep(20 * time.Millisecond)
					steps[1-w](tx)
					return nil
				}))
				check(shop.Approved.Send(ctx, client, id, true))
				fmt.Println("wrote", id)
				time.Sleep(200 * time.Millisecond)
			}
		})
	}
	writers.Wait()
}

// serve runs until SIGTERM. It sweeps sagas every 200 ms, and events as soon as it can.
func serve() {
	parts := must(s.Wire(saga.Config{Retention: time.Millisecond}))
	publisher := must(kafka.NewPublisher(kafka.Config{Brokers: s.Brokers}))
	r := must(relay.New(s.Connect("relay"), publisher, relay.Config{Retention: time.Millisecond}))
	stopped, _ := signal.NotifyContext(ctx, syscall.SIGTERM)
	var running sync.WaitGroup
	for _, run := range []func(context.Context) error{r.Run, parts.Engine.Run, parts.Router.Run} {
		running.Go(func() { check(run(stopped)) })
	}
	running.Wait()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
