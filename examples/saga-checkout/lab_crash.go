package main

import (
	"context"
	"crypto/rand"
	"net"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

// A mortal is one life of a relay. All its connections go through it, so that a crash looks to PostgreSQL and Kafka
// just as a killed process does: the sockets close, and nothing more comes.
type mortal struct {
	bench     *bench
	name      string
	pool      *pgxpool.Pool
	publisher *kafka.Publisher

	mu      sync.Mutex
	sockets []net.Conn
	dead    bool
	died    chan struct{}
}

// keepRelayRunning replaces each relay that crashes, until ctx ends.
func (b *bench) keepRelayRunning(ctx context.Context) (err error) {
	var lives sync.WaitGroup
	defer lives.Wait()
	for err == nil {
		m := &mortal{bench: b, name: rand.Text(), died: make(chan struct{})}
		life, end := context.WithCancel(ctx)
		ended := make(chan error, 1)
		lives.Go(func() { ended <- m.live(life) })
		select {
		case <-m.died:
		case err = <-ended:
		}
		end()
		switch {
		case ctx.Err() != nil:
			return nil
		case m.isDead():
			_, err = b.pool.Exec(context.WithoutCancel(ctx), `DELETE FROM relays WHERE mortal = $1`, m.name)
		}
	}
	return err
}

func (m *mortal) live(ctx context.Context) error {
	config, err := stage.PoolConfig(m.bench.databaseURL, m.bench.schema, 1)
	if err != nil {
		return err
	}
	config.ConnConfig.RuntimeParams["application_name"] = m.name
	config.ConnConfig.DialFunc = m.DialContext
	if m.pool, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return err
	}
	defer m.pool.Close()

	settings := m.bench.kafka
	settings.Options, settings.Logger = []kgo.Opt{kgo.Dialer(m.DialContext)}, quiet
	if m.publisher, err = kafka.NewPublisher(settings); err != nil {
		return err
	}
	defer m.publisher.Close()
	return m.bench.design.relay(ctx, m.bench, m)
}

// survives is called once Kafka has confirmed an event, and crashes the relay if that event is a fatal one.
func (m *mortal) survives(event *outbox.Event) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dead {
		return false
	}
	if _, m.dead = m.bench.fatal.LoadAndDelete(event.ID); m.dead {
		for _, socket := range m.sockets {
			_ = socket.Close()
		}
		m.bench.relayCrashes.Add(1)
		close(m.died)
	}
	return !m.dead
}

func (m *mortal) isDead() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.dead
}

func (m *mortal) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if m.isDead() {
		return nil, errCrashed
	}
	socket, err := (&net.Dialer{Timeout: stage.ConnectTimeout}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dead {
		_ = socket.Close()
		return nil, errCrashed
	}
	m.sockets = append(m.sockets, socket)
	return socket, nil
}
