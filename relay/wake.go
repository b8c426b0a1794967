package relay

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/wake"
)

// Wake makes the relay look for new events now. Call it after a commit to
// spare an idle relay in the same process its pause. It never blocks.
func (r *Relay) Wake() { wake.Signal(r.woken) }

// listen wakes the relay on each notification, from the notify function or from a Service.
func (r *Relay) listen(ctx context.Context, pool *pgxpool.Pool) {
	wake.Listen(ctx, pg.DB{Pool: pool, Schema: pg.Schema(r.config.Schema)}, r.config.Logger, map[wake.Kind]func(){wake.Relays: r.Wake})
}
