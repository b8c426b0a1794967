package flow_test

import "testing"

func TestStepsRunInTurnUnlessTheyAreSkipped(t *testing.T) {
	script(t, "a:local b:local c:local", `
		do a -> b
		skip b -> b skipped; c
		do c -> completed`)
}

func TestARefusalUndoesWhatTookEffectLastFirst(t *testing.T) {
	script(t, "a:local b:local,no-undo c:local d:local e:local", `
		do a, do b, skip c, do d -> c skipped; e
		refuse e -> e refused; undo d
		do d -> undo a
		do a -> compensated`)
}

func TestAFailureIsRetriedAfterItsBackOffUntilNoAttemptIsLeft(t *testing.T) {
	script(t, "a:local,backoff=1s", `
		fail a -> a failed; running for 1s
		wait 1s -> a
		fail a -> a failed; compensated`)
}

func TestAStepThatFindsNoRoomIsPutOffAndUsesNoAttempt(t *testing.T) {
	script(t, "a:external", `
		postpone a, wait 1s, postpone a -> running for 1s, stalled
		wait 1s, do a -> running for 2m0s`)
}

func TestAnUndoThatKeepsFailingIsStuckUntilAnOperatorActs(t *testing.T) {
	const stuck = `
		do a, refuse b, fail a -> b refused; undo a failed; undo a
		refuse a -> undo a refused; undo a stuck; stuck
		`
	script(t, "a:local b:local", stuck+`resume -> undo a resumed; undo a
		fail a, do a -> undo a failed; compensated`)
	script(t, "a:local b:local", stuck+`resolve b -> stuck
		resolve a -> undo a done by hand; compensated`)
	script(t, "a:local b:local", stuck+`terminate, terminate -> terminated; undo a abandoned; terminated`)
}

func TestPastThePointOfNoReturnThereIsOnlyForward(t *testing.T) {
	script(t, "a:local pivot:no-return b:local", `
		do a -> b
		cancel -> b
		refuse b -> b refused; b
		refuse b -> b refused; b stuck; stuck
		resume, do b -> b resumed; completed`)
}

func TestACancelTurnsTheSagaBackOnce(t *testing.T) {
	script(t, "a:local b:wait,signal=ok", `
		do a, do b -> running for 1m0s
		cancel, cancel -> cancelled; b abandoned; undo a`)
}

func TestAReplyIsRecordedOnceAndItsRecordingIsRetried(t *testing.T) {
	script(t, "a:remote b:local", `
		do a -> running for 1m0s
		reply a done -> record a
		fail a -> a failed; record a
		do a -> b
		reply a done -> b`)
}

func TestACommandThatIsNotAnsweredIsSentAgainAndThenUndone(t *testing.T) {
	script(t, "a:remote,sends=2", `
		do a, wait 1m -> a timed out; a
		do a, wait 1m -> same id; a timed out; undo a
		do a -> compensating for 1m0s
		reply a done -> compensating for 1m0s
		reply undo a nothing -> undo a skipped; compensated`)
}

func TestARefusedCommandIsNotUndoneAndItsRetryHasANewID(t *testing.T) {
	script(t, "a:remote", `do a, reply a refused -> a refused; compensated`)
	script(t, "pivot:no-return a:remote", `
		do a, reply a refused -> a refused; a
		do a -> running for 1m0s`)
}

func TestAnUndoFollowsItsCommandAtOnceButRecordsAReplyThatIsHere(t *testing.T) {
	script(t, "a:remote", `do a, cancel -> cancelled; a abandoned; undo a`)
	script(t, "a:remote", `
		do a, reply a done, cancel -> cancelled; record a
		do a -> undo a`)
}

func TestAnOperatorCanGiveAStuckStepItsAnswer(t *testing.T) {
	script(t, "pivot:no-return a:remote", `
		do a, wait 1m -> a timed out; a stuck; stuck
		resolve a 42 -> a done by hand; record a
		do a -> completed`)
}

func TestOnlyTheResultOfTheAwaitedCallCounts(t *testing.T) {
	script(t, "a:external", `
		do a, wait 2m -> a timed out; a
		do a, result a 1 done -> running for 2m0s
		result a 2 done -> record a`)
}

func TestAnUndoNeverRacesACall(t *testing.T) {
	script(t, "a:external", `
		do a, cancel -> cancelled; compensating for 2m0s
		result a 1 refused -> a refused; compensated`)
	script(t, "a:external", `
		do a, cancel, wait 30s -> cancelled; compensating for 1m30s
		result a 1 failed -> a failed; a abandoned; compensating for 1m30s
		wait 90s -> undo a`)
}

func TestAnUndoWaitsForAnEarlierCallThatHadALongerTimeout(t *testing.T) {
	script(t, "a:external", `
		do a, result a 1 interrupted, deploy timeout=1s, do a -> a interrupted; running for 2s
		cancel, wait 2s -> cancelled; a timed out; a abandoned; compensating for 1m58s`)
}

func TestACallThatAStopCutsShortUsesNoAttemptAndMayHaveTakenEffect(t *testing.T) {
	script(t, "a:external", `
		do a, result a 1 interrupted, do a, result a 2 interrupted -> a interrupted; a interrupted; a
		cancel, wait 2m -> cancelled; a abandoned; undo a`)
}

func TestACallThatSucceedsAfterItsUndoMakesTheSagaStuck(t *testing.T) {
	script(t, "a:external", `
		do a, cancel, wait 2m -> cancelled; a timed out; a abandoned; undo a
		do a, result a 2 done, do a -> compensated
		result a 1 failed -> compensated
		result a 1 done -> undo a stuck; stuck
		resume -> undo a resumed; undo a`)
}

func TestALateCallDoesNotLetACompletedSagaBeCancelled(t *testing.T) {
	script(t, "f:fallback ( a:external | b:local )", `
		do f, do a, result a 1 failed, do a, result a 2 failed, wait 2m -> a failed; a failed; undo a
		do a, result a 3 done, do a, do b, do f -> completed
		result a 1 done, cancel -> undo a stuck; stuck
		resolve a -> undo a done by hand; completed`)
}

func TestACallMayAwaitAWebhookThatKnowsItsKey(t *testing.T) {
	const called = `
		do a, result a 1 done, do a -> running for 1h0m0s
		`
	script(t, "a:external,signal=paid", called+`signal paid key-of-a -> record a
		do a -> completed`)
	script(t, "a:external,signal=paid", called+`signal paid, refuse a -> a refused; compensated`)
	script(t, "a:external,signal=paid", called+`wait 1h -> a timed out; undo a`)
}

func TestAWaitTakesASignalThatCameEarlyAndNotOneThatCameLate(t *testing.T) {
	script(t, "a:local b:wait,signal=ok", `
		signal ok, do a, do b -> record b
		do b -> completed`)
	script(t, "b:wait,signal=ok", `do b, wait 61s, signal ok -> b timed out; signal unused: ok: the step that waited for the signal is past; compensated`)
}

func TestAWaitThatLapsesGoesOnWithoutItsSignal(t *testing.T) {
	script(t, "a:wait,signal=ok,lapses b:local", `
		do a, wait 1m -> record a
		do a -> a timed out; b`)
}

func TestAMalformedSignalLeavesTheWaitAsItWas(t *testing.T) {
	script(t, "a:wait,signal=ok", `do a, wait 20s, signal ok, reject a -> a failed; running for 40s`)
}

func TestAStuckWaitStillTakesItsSignalOrWaitsAgain(t *testing.T) {
	const stuck = `
		do a, wait 1m -> a timed out; a stuck; stuck
		`
	script(t, "pivot:no-return a:wait,signal=ok", stuck+`wait 1h, signal ok -> record a`)
	script(t, "pivot:no-return a:wait,signal=ok", stuck+`resume, do a -> a resumed; running for 1m0s`)
}

func TestAnAmendmentHoldsUpTheStepsUntilItIsMadeOrGivenUp(t *testing.T) {
	script(t, "a:local change:amend,signal=change,backoff=1s", `
		signal change, signal change, signal change -> record change[0]
		fail change[0] -> change[0] failed; running for 1s
		wait 1s, fail change[0] -> change[0] failed; change[0] abandoned; record change[1]
		reject change[1] -> change[1] refused; record change[2]
		do change[2] -> a`)
	script(t, "a:local change:amend,signal=change", `
		signal change -> record change[0]
		cancel -> cancelled; a abandoned; change[0] abandoned; compensated`)
}

func TestAFinallyFollowsEveryEndAndIsNeverGivenUp(t *testing.T) {
	script(t, "a:local end:finally", `
		refuse a -> a refused; end
		refuse end, refuse end -> end refused; end refused; end stuck; stuck
		terminate -> terminated; end abandoned; terminated`)
	script(t, "a:local end:finally", `
		terminate -> terminated; a abandoned; end
		do end -> terminated`)
	script(t, "a:local end:finally", `
		do a -> end
		cancel -> cancelled; end abandoned; undo a
		do a, do end -> compensated`)
}

func TestAParentWaitsForItsChildWithNoDeadlineOfItsOwn(t *testing.T) {
	script(t, "a:child b:local", `
		do a -> running
		reply a done, do a, refuse b, do a -> b refused; compensating
		reply undo a done, do a -> compensated`)
	script(t, "a:child,timeout=1h", `do a, wait 1h -> a timed out; undo a`)
}

func TestATerminatedParentStillTellsItsChild(t *testing.T) {
	script(t, "a:child", `
		do a, terminate -> terminated; a
		abandon a -> a abandoned; terminated`)
}

func TestAChildReportsEachEndAndObeysAnUndoEvenOnceCompleted(t *testing.T) {
	script(t, "a:local", `
		as-child, do a, do @parent -> parent's start is done; completed
		undo -> cancelled; undo a
		do a, do @parent -> parent's undo is done; compensated`)
	script(t, "a:local", `as-child, refuse a, do @parent -> parent's start is refused; a refused; compensated`)
	script(t, "a:local", `as-child, terminate, do @parent -> parent's start is refused; terminated; a abandoned; terminated`)
}
