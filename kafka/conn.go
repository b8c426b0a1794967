package kafka

import (
	"context"
	"net"
	"time"

	"github.com/IBM/sarama"
)

// boundTo returns a copy of settings whose connections are cut when ctx ends.
// sarama's calls take no context, and its Close waits for them, so this is the
// only way to leave a broker that does not answer.
func boundTo(ctx context.Context, settings *sarama.Config) *sarama.Config {
	c := *settings
	direct := &net.Dialer{Timeout: c.Net.DialTimeout, KeepAlive: c.Net.KeepAlive, LocalAddr: c.Net.LocalAddr}
	dial := direct.DialContext
	if proxy := c.Net.Proxy.Dialer; c.Net.Proxy.Enable {
		dial = func(_ context.Context, network, addr string) (net.Conn, error) { return proxy.Dial(network, addr) }
		if cancellable, ok := proxy.(contextDialer); ok {
			dial = cancellable.DialContext
		}
	}
	c.Net.Proxy.Enable = true
	c.Net.Proxy.Dialer = dialer(func(network, addr string) (net.Conn, error) {
		socket, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return boundSocket{socket, context.AfterFunc(ctx, func() { _ = socket.Close() })}, nil
	})
	c.Metadata.Retry.BackoffFunc = backoffUntil(ctx, c.Metadata.Retry.Backoff, c.Metadata.Retry.BackoffFunc)
	c.Producer.Retry.BackoffFunc = backoffUntil(ctx, c.Producer.Retry.Backoff, c.Producer.Retry.BackoffFunc)
	return &c
}

type backoffFunc = func(retries, maxRetries int) time.Duration

// backoffUntil lets sarama use up its retries without sleeping once ctx has ended.
func backoffUntil(ctx context.Context, fixed time.Duration, custom backoffFunc) backoffFunc {
	return func(retries, maxRetries int) time.Duration {
		switch {
		case ctx.Err() != nil:
			return 0
		case custom != nil:
			return custom(retries, maxRetries)
		}
		return fixed
	}
}

type contextDialer interface {
	DialContext(ctx context.Context, network, addr string) (net.Conn, error)
}

type dialer func(network, addr string) (net.Conn, error)

func (d dialer) Dial(network, addr string) (net.Conn, error) { return d(network, addr) }

type boundSocket struct {
	net.Conn
	unbind func() bool
}

func (s boundSocket) Close() error {
	s.unbind()
	return s.Conn.Close()
}

// conn is one connection to one broker.
type conn struct {
	*sarama.Broker
	cut context.CancelFunc
}

// open starts to connect. A failure is the error of the first request.
func open(ctx context.Context, addr string, settings *sarama.Config) *conn {
	ctx, cut := context.WithCancel(ctx)
	broker := sarama.NewBroker(addr)
	_ = broker.Open(boundTo(ctx, settings)) // It only validates the settings again.
	return &conn{broker, cut}
}

// close ends any request that is out. A nil conn is already closed.
func (c *conn) close() {
	if c != nil {
		c.cut()
		_ = c.Close()
	}
}
