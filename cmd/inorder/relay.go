package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/relay"
)

type relayCmd struct {
	Kafka brokerFlags `embed:"" group:"Kafka"`

	Listen    string   `env:"INORDER_LISTEN" placeholder:"HOST:PORT" help:"Serve /healthz, /readyz and /metrics here. By default no port is opened."`
	LogFormat choice   `env:"INORDER_LOG_FORMAT" enum:"text,json" default:"text" help:"text or json."`
	LogLevel  logLevel `env:"INORDER_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`

	Source       choice `group:"Tuning" env:"INORDER_SOURCE" placeholder:"poll" help:"How new events are found: poll, or wal for logical replication."`
	ListenNotify bool   `group:"Tuning" env:"INORDER_LISTEN_NOTIFY" help:"Be woken by appends that notify. It takes a direct connection."`

	MoveAfter      duration  `group:"Tuning" env:"INORDER_MOVE_AFTER" placeholder:"30s" help:"The age at which published events move to compressed storage."`
	Retention      retention `group:"Tuning" env:"INORDER_RETENTION" placeholder:"7d" help:"Keep published events at least this long: a duration, or forever. See inorder policy."`
	ReconcileEvery duration  `group:"Tuning" env:"INORDER_RECONCILE_EVERY" placeholder:"6h" help:"How often the events that have not been moved are compared with the cursors."`
	MaxInFlight    int       `group:"Tuning" env:"INORDER_MAX_IN_FLIGHT" placeholder:"10000" help:"Events that may await the broker's answer."`
	AckTimeout     duration  `group:"Tuning" env:"INORDER_ACK_TIMEOUT" placeholder:"10s" help:"How long each may await it."`
	MaxAttempts    int       `group:"Tuning" env:"INORDER_MAX_ATTEMPTS" placeholder:"5" help:"Refusals that make a dead letter."`
	IdlePoll       duration  `group:"Tuning" env:"INORDER_IDLE_POLL" placeholder:"200ms" help:"The longest pause between looks for new events."`
}

func (c *relayCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	options := &slog.HandlerOptions{Level: slog.Level(c.LogLevel)}
	logger := slog.New(slog.NewTextHandler(s.stderr, options))
	if c.LogFormat == "json" || s.JSON {
		logger = slog.New(slog.NewJSONHandler(s.stderr, options))
	}
	topics, err := c.Kafka.mapping()
	if err != nil {
		return err
	}
	pool, err := s.connect(ctx)
	if err != nil {
		return err
	}
	publisher, err := c.Kafka.publisher(logger)
	if err != nil {
		return err
	}
	defer publisher.Close()
	config := relay.Config{
		Schema: s.Schema, Topics: topics, Logger: logger,
		Source: relay.Source(c.Source), Listen: c.ListenNotify,
		MaxInFlight: c.MaxInFlight, MaxAttempts: c.MaxAttempts, AckTimeout: time.Duration(c.AckTimeout), IdlePoll: time.Duration(c.IdlePoll),
		MoveAfter: time.Duration(c.MoveAfter), Retention: time.Duration(c.Retention), ReconcileEvery: time.Duration(c.ReconcileEvery),
	}
	var metrics http.Handler
	if c.Listen != "" {
		if config.MeterProvider, metrics, err = newMetrics(a, logger); err != nil {
			return err
		}
	}
	r, err := relay.New(pool, publisher, config)
	if err != nil {
		return err
	}
	if c.Listen != "" {
		mux := probes(r)
		mux.Handle("GET /metrics", metrics)
		stop, err := serve(ctx, c.Listen, mux, logger)
		if err != nil {
			return err
		}
		defer stop()
	}
	return r.Run(ctx)
}

// probes keeps liveness apart from readiness: a restart cures no outage of the
// database or the broker, and the relay outlasts those.
func probes(r *relay.Relay) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := r.Health(); err != nil {
			http.Error(w, printable(err.Error()), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// serve serves handler on address until stop is called.
func serve(ctx context.Context, address string, handler http.Handler, logger *slog.Logger) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", strings.TrimSpace(address))
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	logger.Info("listening", "address", listener.Addr().String())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("stopped listening", "error", err)
		}
	}()
	return func() { _ = server.Close() }, nil
}
