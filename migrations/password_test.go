package migrations_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/migrations/testdata/shop"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

func TestNoPartsErrorShowsThePasswordOfAMisreadURL(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config, err := pgxpool.ParseConfig("postgres://me:hunter@tail@127.0.0.1:1/shop")
	must(t, err)
	config.ConnConfig.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		return nil, errors.New("no such host: " + host)
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	must(t, err)
	defer pool.Close()

	r, relayErr := relay.New(pool, inordertest.NewBroker(), relay.Config{})
	engine, engineErr := saga.NewEngine(pool, saga.Config{}, new(shop.Shop).Checkout())
	a, adminErr := admin.New(pool, admin.Config{})
	must(t, errors.Join(relayErr, engineErr, adminErr))
	_, statusErr := a.Status(ctx)
	_, doctorErr := a.Doctor(ctx, admin.Checkup{})
	_, getErr := engine.Get(ctx, "1")
	_, countsErr := consumer.Operator{Pool: pool}.Counts(ctx)
	for call, err := range map[string]error{
		"Up": migrations.Up(ctx, pool, ""), "relay": r.Run(ctx), "engine": engine.Run(ctx), "Get": getErr, "Cancel": engine.Cancel(ctx, "1", ""),
		"Status": statusErr, "Doctor": doctorErr, "Counts": countsErr,
	} {
		if err == nil || strings.Contains(err.Error(), "tail") || !strings.Contains(err.Error(), "percent-encoded") {
			t.Errorf("%s: %v", call, err)
		}
	}
}
