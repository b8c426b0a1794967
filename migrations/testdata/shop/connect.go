package shop

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Password is that of each role's login, on the test's private server.
const Password = "shop"

// Pools has one pool for each role.
type Pools struct {
	URL   string
	pools sync.Map
}

// Connect is for [Shop.Connect].
func (p *Pools) Connect(role string) *pgxpool.Pool {
	open, _ := p.pools.LoadOrStore(role, sync.OnceValue(func() *pgxpool.Pool {
		config, err := pgxpool.ParseConfig(p.URL)
		if err != nil {
			panic(err)
		}
		config.ConnConfig.User, config.ConnConfig.Password, config.MaxConns = "inorder_"+role, Password, 8
		pool, err := pgxpool.NewWithConfig(context.Background(), config)
		if err != nil {
			panic(err)
		}
		return pool
	}))
	return open.(func() *pgxpool.Pool)()
}

// Close closes them all.
func (p *Pools) Close() {
	for _, open := range p.pools.Range {
		open.(func() *pgxpool.Pool)().Close()
	}
}
