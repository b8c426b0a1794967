package schedule_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/testharness/schedule"
)

// door must not be open at night.
type door struct {
	*schedule.Run
	open, night bool
}

func doors(check func(*door)) *schedule.Simulation[*door] {
	return &schedule.Simulation[*door]{
		Steps: 200, New: func(r *schedule.Run) *door { return &door{Run: r} }, Check: check, Finish: func(*door) {},
		Moves: []schedule.Move[*door]{
			{Weight: 9, Do: func(d *door) { d.Saw("a bird sings") }},
			{Weight: 1, Do: func(d *door) { d.open = true; d.Saw("the door opens") }},
			{Weight: 1, Do: func(d *door) { d.night = true; d.Saw("night falls") }},
		},
	}
}

func TestAFailureShrinksToTheStepsThatItNeeds(t *testing.T) {
	story, ok := doors(func(d *door) {
		if d.open && d.night {
			d.Failf("it is open at night")
		}
	}).Story(1)
	if slices.Sort(story); ok || !slices.Equal(story, []string{"FAILED: it is open at night", "night falls", "the door opens"}) {
		t.Errorf("the story is %q", story)
	}
}

func TestAPanicIsAFailureWithItsStory(t *testing.T) {
	story, ok := doors(func(d *door) {
		if d.open {
			panic("it creaks")
		}
	}).Story(1)
	if ok || len(story) != 2 || !strings.Contains(story[1], "it creaks") {
		t.Errorf("the story is %q", story)
	}
}
