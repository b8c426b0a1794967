package main

// With their seeds given, the simulations fail only on a broken promise, and not because some line of their stories never occurs.
var (
	orderSimulation = test{"internal/simulation", "TestSchedulesKeepThePromises", "-seeds=0-4999"}
	sagaSimulation  = test{"saga/internal/simulation", "TestEverySagaEndsWithAllOrNothingWhateverTheOrder", "-seeds=0-4999"}
)

func in(folder, name string) test { return test{folder: folder, name: name} }

var mutations = []mutation{
	// The relay's window.
	{"an early version waits for those before it", "cursor/queue.go",
		"switch q.tail().Gate(e.Event.Version)", "switch min(q.tail().Gate(e.Event.Version), Due)", orderSimulation},
	{"an aggregate has one event in flight", "cursor/window.go",
		"if !q.sending && len(q.entries) > 0", "if len(q.entries) > 0", orderSimulation},
	{"a hold covers the events that a failure drops from memory", "cursor/queue.go",
		"q.Hold.Through = max(q.Hold.Through, q.tail().Next-1)", "", orderSimulation},
	{"a hold covers an event that cannot be queued", "cursor/queue.go",
		"q.Hold.Through = max(q.Hold.Through, e.Event.Version)", "", orderSimulation},
	{"a page is settled only once all its events are", "cursor/window.go",
		" && w.pages[0].unsettled == 0", "", orderSimulation},
	{"an aggregate stays in memory until it is saved", "cursor/window.go",
		"if !q.unsaved && w.queues[q.Aggregate] == q", "if w.queues[q.Aggregate] == q", orderSimulation},

	// The consumer's rule.
	{"an event after a gap is parked", "cursor/consumer.go",
		"		return false, CauseGap\n", "		return true, \"\"\n", orderSimulation},
	{"a duplicate is dropped", "cursor/consumer.go",
		"	case !due:\n", "	case !due && false:\n", orderSimulation},
	{"an event that another replica handles is not passed over", "cursor/consumer.go",
		"case passes && in.Owed &&", "case false && in.Owed &&", orderSimulation},
	{"an event that follows another history is a fork", "cursor/consumer.go",
		"if checkable && event.PreviousID != a.LastID && !abandoned", "if false", orderSimulation},

	// The saga core.
	{"a step that may have taken effect is undone", "saga/internal/flow/advance.go",
		"f.Effect != None && f.Step.Undoable", "f.Effect == Certain && f.Step.Undoable", sagaSimulation},
	{"an undo waits for a call under way", "saga/internal/flow/advance.go",
		"f.Phase == Waiting && f.Kind() == External || ", "", sagaSimulation},
	{"steps are undone last first", "saga/internal/flow/advance.go",
		"range slices.Backward(frames)", "range frames", sagaSimulation},
	{"no failure turns a saga back after the point of no return", "saga/internal/flow/advance.go",
		"	if s.Committed {\n", "	if false {\n", sagaSimulation},
	{"a reply counts only for the command that it names", "saga/internal/flow/message.go",
		`f.Command == m.Name && m.Name != ""`, `f.Command != ""`, sagaSimulation},
	{"a call that succeeds after its undo is noticed", "saga/internal/flow/message.go",
		"				s.hearLate(f, m)\n", "", sagaSimulation},
	{"a retry after a refusal has a new id", "saga/internal/flow/report.go",
		"		f.Refusals++\n", "", sagaSimulation},

	// The store's SQL.
	{"a cursor only rises", "internal/store/cursors.go",
		"WHERE c.next_version < excluded.next_version", "", in("internal/store", "TestCursorsOnlyRise")},
	{"a hold only rises", "internal/store/holds.go",
		"greatest(h.through, excluded.through)", "excluded.through", in("internal/store", "TestAHoldKeepsItsTroubleUntilTheVersionMoves")},
	{"a hold is released only once the cursor has passed it", "internal/store/holds.go",
		" AND through < a.next", "", in("internal/store", "TestAHoldThatIsBeingRaisedIsNotReleased")},
	{"transactions that were open at the last read are read again", "internal/store/snapshot.go",
		"add(xid, xid+1)", "", in("internal/store", "TestSpansCoverWhatBecameVisible")},
	{"only published events move to cold storage", "internal/store/events_move.go",
		"least(a.last, c.next_version - 1)", "a.last", in("internal/store", "TestOnlyPublishedEventsMove")},

	// Users' code in our transactions.
	{"a handler cannot commit", "internal/usertx/guard.go",
		"Commit(ctx context.Context) error {\n	if !g.savepoint {", "Commit(ctx context.Context) error {\n	if false {", in("consumer", "TestHandlerCannotEndItsTransaction")},
	{"a transaction that a handler kept is closed", "internal/usertx/tx.go",
		"defer guard.closed.Store(true)", "", in("consumer", "TestTxThatAHandlerKeptCannotReachTheNextTransaction")},
	{"a commit waits for the disk whatever the session says", "internal/usertx/tx.go",
		"` + pg.Durable + `", "NULL::text", in("consumer", "TestHandlerSeesNoPlannerSettingsAndCommitsDurably")},
	{"a duplicate is not acked before the synchronous standby has its effect", "internal/usertx/commit.go",
		"	if !t.standby {\n", "	if true {\n", in("consumer", "TestNothingIsAckedBeforeTheSynchronousStandbyHasIt")},

	// The consumer's loop, and the participant.
	{"a cursor that was moved in hope is put back", "consumer/transaction.go",
		"if !asHoped || c.HasParked", "if c.HasParked", in("consumer", "TestEarlyEventsAreParkedAndAppliedInTurn")},
	{"a parked event is removed as it is applied", "consumer/transaction.go",
		"unpark = append(unpark, key)", "", in("consumer", "TestEarlyEventsAreParkedAndAppliedInTurn")},
	{"a handler's error keeps its transaction from committing", "consumer/transaction.go",
		"c.config.Timeout, handle); err != nil", "c.config.Timeout, handle); err != nil && false", in("consumer", "TestFailingEventIsIsolatedFromItsBatch")},
	{"a command that comes again is not carried out again", "saga/participant.go",
		`	case seen.status != "":`, "	case false:", in("saga", "TestCommandSentAgainTakesEffectOnce")},
	{"a refused command's writes are rolled back", "saga/participant.go",
		"err = store.Exec(ctx, tx, p.db.Schema, store.RollbackTo(commandSavepoint))", "err = nil", in("saga", "TestRefusedCommandLeavesNoWritesAndIsNotUndone")},

	// Operators' actions.
	{"the event after a skipped gap is checked", "internal/store/parked_repair.go",
		"THEN id ELSE previous_id END", "THEN id END", in("consumer", "TestForkRightAfterASkippedGapIsParkedWhole")},
	{"verify names the version before a skipped gap", "internal/store/parked_repair.go",
		"THEN uncompared ELSE next_version - 1 END", "THEN uncompared END", in("admin", "TestVerifyNamesTheVersionBeforeASkipOrAResolvedForkUntilItIsAccepted")},
	{"verify names the version before a resolved fork", "internal/store/parked_repair.go",
		"nullif(least(next_version, (SELECT version FROM fork)) - 1, 0)", "NULL", in("admin", "TestVerifyNamesTheVersionBeforeASkipOrAResolvedForkUntilItIsAccepted")},
	{"what follows a left-over event is left over too", "consumer/repair.go",
		"repair.LeaveSuccessorOver(through, only), ", "", in("admin", "TestSkippingWhatIsLeftOverNeverAppliesTheRestOfTheLostHistory")},
	{"verify compares the last parked event with the producer's", "internal/store/verify.go",
		"version <> t.last OR", "true OR", in("admin", "TestAParkedEventOfALostHistoryDoesNotStandInForAMissingOne")},
	{"a repair passes over what was erased while its topic was not read", "admin/verify_repair.go",
		"r.epoch.NewestErased.IsZero()", "true", in("admin", "TestARepairPassesOverErasedEventsOnlyIfTheirOwnTopicWasNotRead")},
	{"a start from a time misses nothing if a relay's clock is behind", "kafka/publisher.go",
		"created.After(now) != p.badClock.Load()", "p.badClock.Load()", in("kafka", "TestARecordIsNoOlderThanItsEventThoughOurClockIsBehind")},
	{"an erasure waits for events that are still in the topic", "admin/erase_readers.go",
		"if unread < 0 {", "if true {", in("admin", "TestAnErasureWaitsForEventsThatAreStillInTheTopic")},
	{"an erasure covers the events that no consumer was reading", "migrations/0011_erasure.sql",
		" OR NOT e.own)", ")", in("admin", "TestEventsThatNobodyWasReadingAreErasedToo")},
}
