package outbox_test

import (
	"errors"
	"runtime"
	"testing"
	"unsafe"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
)

// It is not parallel, because it counts the process's allocations. With no
// transaction, a call that went as far as the database would panic.
func TestAHugeEventIsRefusedBeforeItIsCopied(t *testing.T) {
	huge := make([]byte, 1<<30) // Pages that are never touched take no memory.
	text := unsafe.String(&huge[0], len(huge))
	ctx, box := t.Context(), outbox.Outbox{}
	calls := map[string]func() error{
		"Kind.Append": func() error {
			_, err := outbox.Kind[struct{ Note string }]{}.Append(ctx, nil, "1", struct{ Note string }{text})
			return err
		},
	}
	for field, change := range map[string]func(*outbox.Event){
		"payload": func(e *outbox.Event) { e.Payload = huge },
		"headers": func(e *outbox.Event) { e.Headers = map[string]string{"note": text} },
		"id":      func(e *outbox.Event) { e.Aggregate.ID = text },
	} {
		event := with(order("1"), change)
		calls["Append "+field] = func() error { _, err := box.Append(ctx, nil, event); return err }
		calls["AppendAll "+field] = func() error { _, err := box.AppendAll(ctx, nil, order("2"), event); return err }
		calls["Queue "+field] = func() error { return box.Queue(new(pgx.Batch), event, nil) }
	}
	for name, call := range calls {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := call()
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, outbox.ErrInvalid) || allocated > 10<<20 {
			t.Errorf("%s allocated %d bytes, and returned %.200v", name, allocated, err)
		}
	}
}
