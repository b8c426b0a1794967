package main

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/inorder/inorder/ui"
)

type uiCmd struct {
	Listen       string   `env:"INORDER_UI_LISTEN" default:"127.0.0.1:8417" placeholder:"127.0.0.1:8417" help:"Where to serve it. The page has no login, so think before leaving loopback."`
	AllowHost    []string `env:"INORDER_UI_ALLOW_HOST" placeholder:"NAME" help:"Names under which a proxy on this machine serves the page."`
	ShowPayloads bool     `help:"Show the payloads of parked events, and the state of sagas."`
}

func (c uiCmd) Run(ctx context.Context, s *session) error {
	pool, err := s.connect(ctx)
	if err != nil {
		return err
	}
	handler, err := ui.New(pool, ui.Config{Schema: s.Schema, ShowPayloads: c.ShowPayloads, Hosts: c.AllowHost})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/{$}", handler)
	stop, err := serve(ctx, c.Listen, mux, slog.New(slog.NewTextHandler(s.stderr, nil)))
	if err != nil {
		return err
	}
	defer stop()
	<-ctx.Done()
	return nil
}
