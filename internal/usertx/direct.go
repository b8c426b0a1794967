package usertx

import "context"

type directKey struct{}

// Direct returns the context for a router that is known to have no middleware. Consumers
// then call handlers without it, which spares each event five changes of goroutine.
func Direct(ctx context.Context) context.Context { return context.WithValue(ctx, directKey{}, true) }

// IsDirect reports whether ctx is from [Direct].
func IsDirect(ctx context.Context) bool { return ctx.Value(directKey{}) != nil }
