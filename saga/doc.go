// Package saga runs business transactions that span services, and undoes them
// when they cannot finish.
//
// A definition is a list of named steps over one typed state, which is stored
// as JSON. Nothing is replayed, so there are no rules of determinism, and a
// saga that waits is a row in PostgreSQL.
//
//   - [Local] runs in the transaction that records it, and can emit events.
//   - [Remote] sends a [Command] to a [Participant] and waits for the reply.
//   - [External] makes a call outside any transaction, with an idempotency key.
//   - [Wait] waits for a [Signal] or for time to pass.
//   - [Child] starts another saga, awaits it, and can undo it.
//   - [Parallel] runs fixed branches, and [Each] one branch per element.
//   - [Fallback] tries branches in turn, and [Race] keeps the first to end.
//   - [Repeat] takes steps until a condition holds, and [Group] once.
//   - [NoReturn] marks the point after which the saga only goes forward.
//   - [Amend] handles a signal at any point, and [Finally] commits with the end.
//
// An error from [Refuse] turns the saga back: the steps that may have taken
// effect are undone, last first. Any other error, or a panic, is retried as the
// step's [Retry] says, and then turns the saga back too. An undo that keeps
// failing leaves the saga [Stuck] until it is resumed.
//
// An [Engine] runs sagas, and a [Client] inspects and steers them without
// knowing their definitions. Package sagatest runs them in tests.
package saga
