package cursor_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/outbox"
)

// story drives a window. "a2" is version 2 of aggregate a.
type story struct {
	*cursor.Window
	t       *testing.T
	flights map[string]cursor.Flight
}

func newStory(t *testing.T) *story {
	t.Helper()
	t.Parallel()
	backoff := func(failures int) time.Duration { return time.Duration(failures) * time.Minute }
	return &story{&cursor.Window{MaxAttempts: 2, Backoff: backoff, EnoughSending: 2500}, t, map[string]cursor.Flight{}}
}

func eventRow(id string, version, size int) cursor.Row {
	event := outbox.Event{Aggregate: outbox.Aggregate{ID: id}, Version: int64(version), ID: fmt.Sprint(id, version), CreatedAt: time.Unix(1, 0)}
	return cursor.Row{Event: &event, Size: size}
}

func eventRows(names string) (rows []cursor.Row) {
	for name := range strings.FieldsSeq(names) {
		version, _ := strconv.Atoi(name[1:])
		rows = append(rows, eventRow(name[:1], version, 0))
	}
	return rows
}

func stored(id string, next int64, hold cursor.Hold) cursor.State {
	return cursor.State{Aggregate: outbox.Aggregate{ID: id}, Cursor: cursor.Cursor{Next: next}, Hold: hold}
}

func (s *story) want(what string, got []string, separator, want string) {
	s.t.Helper()
	if got := strings.Join(got, separator); got != want {
		s.t.Fatalf("%s %q, want %q", what, got, want)
	}
}

func (s *story) admit(events string, states ...cursor.State) { s.Admit(eventRows(events), states) }

func (s *story) adopt(states ...cursor.State) bool { return s.Adopt(states) }

func (s *story) sends(want string) {
	s.t.Helper()
	var sent []string
	for flight, ok := s.Next(); ok; flight, ok = s.Next() {
		s.flights[flight.Event.ID], sent = flight, append(sent, flight.Event.ID)
	}
	s.want("sends", sent, " ", want)
}

func (s *story) confirm(event string) { s.Confirm(s.flights[event]) }

func (s *story) fail(event string, reason cursor.Reason) { s.Fail(s.flights[event], reason, "no") }

// reads expects the wanted ranges, and answers them with what is found.
func (s *story) reads(want, found string) {
	s.t.Helper()
	ranges := s.Wanted()
	var wanted []string
	for _, r := range ranges {
		wanted = append(wanted, fmt.Sprintf("%s%d-%d", r.Aggregate.ID, r.From, r.Through))
	}
	s.want("reads", wanted, " ", want)
	s.CatchUp(ranges, eventRows(found))
}

func (s *story) collects(all bool, want string) cursor.Changes {
	s.t.Helper()
	changes := s.Collect(all)
	var got []string
	for _, a := range changes.Advances {
		got = append(got, fmt.Sprintf("%s at %d", a.Aggregate.ID, a.Cursor.Next))
	}
	for _, r := range changes.Raises {
		got = append(got, fmt.Sprintf("%s%d-%d %s for %v", r.Aggregate.ID, r.Version, r.Hold.Through, r.Hold.Reason, r.Wait))
	}
	for _, a := range changes.Releases {
		got = append(got, a.Aggregate.ID+" released")
	}
	if changes.Settled > 0 {
		got = append(got, fmt.Sprint(changes.Settled, " settled"))
	}
	s.want("collects", got, "; ", want)
	return changes
}

func (s *story) saves(want string) {
	s.t.Helper()
	s.Forget(s.collects(true, want))
}

func (s *story) lacks(events, want string) {
	s.t.Helper()
	var unknown []string
	for _, aggregate := range s.Unknown(eventRows(events)) {
		unknown = append(unknown, aggregate.ID)
	}
	s.want("lacks", unknown, " ", want)
}

func TestAVersionGoesOnlyAfterTheOneBeforeIsConfirmed(t *testing.T) {
	s := newStory(t)
	s.admit("a1 a2 b1")
	s.sends("a1 b1")
	s.confirm("b1")
	s.sends("")
	s.confirm("a1")
	s.sends("a2")
	if previous := s.flights["a2"].Event.PreviousID; previous != "a1" {
		t.Errorf("a2 follows %q", previous)
	}
}

func TestWhatIsUnderTheCursorOrQueuedIsNotSentAgain(t *testing.T) {
	s := newStory(t)
	s.admit("a4 a5 a5", stored("a", 5, cursor.Hold{Reason: cursor.Behind}))
	s.sends("a5")
	s.confirm("a5")
	s.admit("a5")
	s.sends("")
	s.saves("a at 6; 2 settled")
}

func TestAMissingVersionIsAGapUntilItCommits(t *testing.T) {
	s := newStory(t)
	s.admit("a2")
	s.sends("")
	s.reads("a1-2", "a2")
	s.saves("a1-2 gap for 1s; 1 settled")

	s.admit("a1", stored("a", 1, cursor.Hold{Through: 2, Reason: cursor.Gap}))
	s.sends("a1")
	s.reads("a2-2", "a2")
	s.confirm("a1")
	s.sends("a2")
	s.confirm("a2")
	s.saves("a at 3; a released; 1 settled")
}

func TestAGapBehindQueuedEventsIsLookedForAgainOnlyWhenTheyAreGone(t *testing.T) {
	s := newStory(t)
	s.admit("a1 a3")
	s.reads("a2-3", "a3")
	s.reads("", "")
	s.sends("a1")
	s.confirm("a1")
	s.reads("a2-3", "a3")
	s.saves("a at 2; a2-3 gap for 1s; 1 settled")
}

func TestAReadThatIsCutShortMakesNoGapOfWhatItDidNotReach(t *testing.T) {
	s := newStory(t)
	behind := cursor.Hold{Through: 1, Reason: cursor.Behind}
	s.adopt(stored("a", 1, behind), stored("b", 1, behind))
	s.CatchUp(s.Wanted()[:1], eventRows("a1"))
	s.reads("b1-1", "b1")
	s.sends("a1 b1")
}

func TestAFailureHoldsItsAggregateAndSettlesThePage(t *testing.T) {
	s := newStory(t)
	s.admit("a1 a2 b1")
	s.sends("a1 b1")
	s.fail("a1", cursor.Unavailable)
	s.confirm("b1")
	s.admit("a3 b2")
	s.sends("b2")
	s.saves("b at 2; a1-3 unavailable for 1m0s; 1 settled")
}

func TestOnlyRefusalsMakeADeadLetter(t *testing.T) {
	s := newStory(t)
	due := stored("a", 1, cursor.Hold{Through: 1, Reason: cursor.Refused, Attempts: 1, Outages: 7})
	for reason, want := range map[cursor.Reason]string{
		cursor.Unavailable: "a1-1 unavailable for 9m0s", cursor.Refused: "a1-1 dead_letter for 9m0s",
	} {
		s.adopt(due)
		s.reads("a1-1", "a1")
		s.sends("a1")
		s.fail("a1", reason)
		s.saves(want)
	}
}

func TestLaterEventsDoNotWakeADeadLetter(t *testing.T) {
	s := newStory(t)
	s.admit("a1 a2", stored("a", 1, cursor.Hold{Through: 1, Reason: cursor.DeadLetter, Attempts: 2}))
	s.sends("")
	s.reads("", "")
	s.saves("a1-2 behind for 0s; 1 settled") // which leaves the stored reason standing
}

func TestAHoldThatHasJustFailedAgainIsNotAdoptedFromItsOldRow(t *testing.T) {
	s := newStory(t)
	due := stored("a", 1, cursor.Hold{Through: 1, Reason: cursor.Unavailable, Outages: 1})
	if !s.adopt(due) {
		t.Error("the aggregate was new")
	}
	s.reads("a1-1", "a1")
	s.sends("a1")
	s.fail("a1", cursor.Unavailable)
	if s.adopt(due) {
		t.Error("the aggregate was known")
	}
	s.reads("", "")
}

func TestAnOperatorsRetryResetsTheAttemptsInMemory(t *testing.T) {
	s := newStory(t)
	s.admit("a1", stored("a", 1, cursor.Hold{Through: 1, Reason: cursor.DeadLetter, Attempts: 2}))
	s.adopt(stored("a", 1, cursor.Hold{Through: 1, Reason: cursor.Behind}))
	s.reads("a1-1", "a1")
	s.sends("a1")
	s.fail("a1", cursor.Refused)
	s.saves("a1-1 refused for 1m0s; 1 settled")
}

func TestASuccessfulRetryIsASignToRetryOthers(t *testing.T) {
	s := newStory(t)
	s.adopt(stored("a", 1, cursor.Hold{Through: 1, Reason: cursor.Unavailable, Outages: 3}))
	s.reads("a1-1", "a1")
	s.sends("a1")
	s.confirm("a1")
	healed := s.Load().Healed
	if s.adopt(); !healed || s.Load().Healed {
		t.Errorf("healed: %v, and %v after the next adoption", healed, s.Load().Healed)
	}
}

func TestPagesSettleInTheOrderRead(t *testing.T) {
	s := newStory(t)
	s.admit("a1")
	s.admit("b1")
	s.sends("a1 b1")
	s.confirm("b1")
	s.saves("b at 2")
	s.confirm("a1")
	s.saves("a at 2; 2 settled")
}

func TestBusyAggregatesAndPagesWaitForAFullCollection(t *testing.T) {
	s := newStory(t)
	s.admit("a1 b1")
	s.admit("a2")
	s.sends("a1 b1")
	s.confirm("a1")
	s.confirm("b1")
	s.collects(false, "b at 2")
	s.collects(true, "a at 2; 1 settled")
}

func TestAnAggregateIsForgottenOnlyOnceSavedAndStillIdle(t *testing.T) {
	s := newStory(t)
	s.admit("a1 b1")
	s.sends("a1 b1")
	s.confirm("a1")
	s.confirm("b1")
	saving := s.collects(true, "a at 2; b at 2; 1 settled")
	s.lacks("a2 b2 c1 c2", "c")
	s.admit("b2")
	s.Forget(saving)
	s.lacks("a2 b3", "a")
}

func TestAHotAggregateIsReadByKeyAsItsQueueDrains(t *testing.T) {
	s := newStory(t)
	for version := 1; version <= 1000; version++ {
		s.admit(fmt.Sprint("a", version))
	}
	for version := 1; version <= 32; version++ {
		s.reads("", "")
		s.sends(fmt.Sprint("a", version))
		s.confirm(fmt.Sprint("a", version))
	}
	s.collects(true, "a at 33; a33-1000 behind for 1s; 32 settled")
	s.reads("a65-320", "a65")
}

func TestAWindowThatGetsNoAnswersStopsAskingForMore(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, 900_000} {
		w, read := cursor.Window{EnoughSending: 250_000}, 0
		for ; w.Load().RoomForAggregates && read < 1_000_000; read++ {
			w.Admit([]cursor.Row{eventRow(fmt.Sprint(read), 1, size)}, nil)
		}
		if read > 40_000 || read*size > 40<<20 {
			t.Errorf("it took %d events of %d bytes", read, size)
		}
	}
}

func TestReadingPausesWhileEnoughAggregatesAreSendingAndNoneIsLate(t *testing.T) {
	s := newStory(t)
	for read := 0; s.Load().RoomForAggregates; read++ {
		s.Admit([]cursor.Row{eventRow(fmt.Sprint(read/4), read%4+1, 0)}, nil)
	}
	if ready := s.Load().Ready; ready != s.EnoughSending {
		t.Errorf("it took %d aggregates, want %d", ready, s.EnoughSending)
	}
	flight, _ := s.Next()
	if s.Late(flight); !s.Load().RoomForAggregates {
		t.Error("a late answer keeps the reading paused")
	}
	if s.Confirm(flight); s.Load().RoomForAggregates {
		t.Error("the aggregate still counts as late")
	}
}

func TestAGapThatClosesBeforeItIsSavedIsNeverRecorded(t *testing.T) {
	s := newStory(t)
	s.admit("a2")
	s.reads("a1-2", "a2")
	s.admit("a1")
	s.sends("a1")
	s.saves("a1-2 behind for 1s; 1 settled")
}

func TestAHoldThatAnotherRelayRaisedIsOwedToo(t *testing.T) {
	s := newStory(t)
	s.admit("a1")
	s.adopt(stored("a", 1, cursor.Hold{Through: 3, Reason: cursor.Behind}))
	s.reads("a2-3", "a2 a3")
}

func TestAHoldThatItsCursorHasPassedIsReleased(t *testing.T) {
	s := newStory(t)
	s.adopt(stored("a", 4, cursor.Hold{Through: 3, Reason: cursor.Behind}))
	s.reads("", "")
	s.saves("a released")
}

func TestRowsThatArriveAfterAFailureAreLeftToTheHold(t *testing.T) {
	s := newStory(t)
	s.admit("a1 a3")
	s.sends("a1")
	ranges := s.Wanted()
	s.fail("a1", cursor.Unavailable)
	s.CatchUp(ranges, eventRows("a2 a3"))
	s.sends("")
	s.saves("a1-3 unavailable for 1m0s; 1 settled")
}

func TestLargeEventsFillAQueueSooner(t *testing.T) {
	s := newStory(t)
	s.Admit([]cursor.Row{eventRow("a", 1, cursor.PageBytes), eventRow("a", 2, 0)}, nil)
	s.reads("", "")
	s.sends("a1")
	s.confirm("a1")
	s.sends("")
	s.reads("a2-2", "a2")
}

func TestOnlyAnAggregatesFirstAdvanceIsMarkedAsNew(t *testing.T) {
	s := newStory(t)
	s.admit("a1 a2 b2", stored("b", 2, cursor.Hold{Reason: cursor.Behind}))
	s.sends("a1 b2")
	s.confirm("a1")
	s.confirm("b2")
	first := s.collects(true, "a at 2; b at 3").Advances
	s.sends("a2")
	s.confirm("a2")
	if second := s.collects(true, "a at 3; 1 settled").Advances; !first[0].First || first[1].First || second[0].First {
		t.Errorf("the advances are %+v, and then %+v", first, second)
	}
}
