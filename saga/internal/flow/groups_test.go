package flow_test

import "testing"

func TestParallelBranchesJoinAndTheirAnswersAreRecordedInTheOrderHeard(t *testing.T) {
	script(t, "g:parallel ( a:remote | b:remote ) c:local", `
		do g, do a, do b -> running for 1m0s
		reply b done, reply a done -> record b
		do b, do a -> record g
		do g -> c`)
}

func TestOneBranchsFailureUndoesTheOthersSideBySide(t *testing.T) {
	script(t, "g:parallel ( a:remote | b:remote | c:local )", `
		do g, do a, do b, refuse c -> c refused; g abandoned; a abandoned; b abandoned; undo a
		do a -> undo b`)
}

func TestAGroupsTimeoutTurnsTheSagaBack(t *testing.T) {
	script(t, "g:parallel,timeout=10s ( a:remote )", `
		do g, do a -> running for 10s
		wait 10s -> g timed out; a abandoned; undo a`)
}

func TestAnEngineThatComesLateDecidesAsOneThatWasThere(t *testing.T) {
	script(t, "g:parallel ( a:wait,signal=ok | b:wait,signal=other )", `
		do g, do a, do b, signal ok, wait 1h -> record a
		do a -> b timed out; g abandoned; compensated`)
}

func TestAFallbackUndoesAnAlternativeBeforeItTriesTheNext(t *testing.T) {
	script(t, "z:local f:fallback ( a:local b:local | c:local )", `
		do z, do f, do a, refuse b -> b refused; undo a
		do a -> c
		refuse c -> c refused; f abandoned; undo z`)
}

func TestARaceUndoesItsLosersWithNoDeadline(t *testing.T) {
	script(t, "r:race,timeout=10s ( a:remote | b:local )", `
		do r, do a, do b -> r won: by b; a abandoned; undo a
		do a -> running for 1m0s
		reply undo a done, do a, do r -> completed`)
}

func TestTheStepsAfterARacingAnswerGoAheadOfALaterAnswer(t *testing.T) {
	script(t, "r:race ( a:remote a2:local | b:remote )", `
		do r, do a, do b, reply a done, reply b done, do a -> a2
		do a2 -> r won: by a2; record b`)
}

func TestRoundsAreUndoneLastFirst(t *testing.T) {
	script(t, "r:repeat ( a:local ) b:local", `
		do r, do a[0], repeat r, do a[1], do r -> b
		refuse b -> b refused; undo a[1]
		do a[1] -> undo a[0]`)
}

func TestARoundOfOnlySkippedStepsIsAFailure(t *testing.T) {
	script(t, "r:repeat ( a:local )", `do r, skip a[0], repeat r, repeat r -> a[0] skipped; r failed; r failed; compensated`)
}

func TestRoundsThatNeverWaitStarveNoOtherBranch(t *testing.T) {
	script(t, "g:parallel ( r:repeat ( a:local,no-undo ) | b:local )", `
		do g, do r, do a[0], repeat r -> b
		do b -> a[1]`)
}

func TestARepeatsTimeoutSpansItsRounds(t *testing.T) {
	script(t, "r:repeat,timeout=90s ( a:wait,signal=ok )", `
		do r, do a[0], wait 50s, signal ok, do a[0], repeat r, do a[1] -> running for 40s`)
}

func TestASagaRefusesTooManyBranches(t *testing.T) {
	script(t, "e:each ( a:local )", `widen e -> e refused; compensated`)
}

func TestASignalFindsItsElementByKey(t *testing.T) {
	script(t, "e:each ( a:wait,signal=ok )", `
		signal ok y, do e, do a[0], do a[1] -> record a[1]
		do a[1], signal ok -> signal unused: ok: several branches wait for the signal; say which one it is for; running for 1m0s
		signal ok y -> signal unused: ok: the step that waited for the signal is past; running for 1m0s
		signal ok z -> signal unused: ok: no step at that address waits for the signal; running for 1m0s
		signal ok e x a -> record a[0]`)
	script(t, "e:each ( a:wait,signal=ok )", `signal ok -> signal unused: ok: several branches wait for the signal; say which one it is for; e`)
}

func TestElementsWithoutKeysAnswerToTheirIndexes(t *testing.T) {
	script(t, "e:each ( a:wait,signal=ok )", `fork-unkeyed e, do a[0], do a[1], signal ok 1 -> record a[1]`)
}

func TestTheEarliestTimeoutIsTheCause(t *testing.T) {
	script(t, "g:parallel ( a:wait,signal=ok | b:wait,signal=ok,timeout=1s )", `
		do g, do a, do b, wait 1h -> b timed out; a timed out; g abandoned; compensated`)
}

func TestARoundIsUndoneOnlyOnceTheNextIs(t *testing.T) {
	script(t, "r:repeat ( a:remote )", `
		do r, do a[0], reply a[0] done, do a[0], repeat r, do a[1], cancel, do a[1] -> cancelled; r abandoned; a[1] abandoned; compensating for 1m0s`)
}

func TestASignalFindsItsBranchByNameOrByKeyAndWaitsForTheNextRound(t *testing.T) {
	script(t, "g:parallel ( a:wait,signal=ok | b:wait,signal=ok )", `do g, do a, do b, signal ok b -> record b`)
	script(t, "g:parallel ( a:external,signal=ok | b:wait,signal=ok )", `
		do g, do a, do b, signal ok key-of-a, result a 1 done, do a -> record a`)
	script(t, "r:repeat ( a:wait,signal=ok )", `
		do r, do a[0], signal ok, signal ok, do a[0], repeat r, do a[1] -> record a[1]`)
}

func TestStepsThatShareANameAreToldApartByTheirParents(t *testing.T) {
	script(t, "out:parallel ( book:local ) back:parallel ( book:local )", `do out, do out/book, do out, do back -> back/book`)
}
