package main

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
)

func TestMain(m *testing.M) {
	stage.PlayRoleIfChild(role.play)
	testharness.Main(m)
}

func TestEveryStoryBalancesWhileProcessesAreKilledAndTheAuditCanFail(t *testing.T) {
	servers := stage.Servers{DatabaseURL: testharness.PostgresURL(t), Brokers: strings.Join(testharness.Kafka(t).Brokers(), ",")}
	var honest evidence
	var visits []visit
	err := stage.Run(t.Context(), t.Output(), servers, func(s *stage.Stage) error {
		d, err := open(t.Context(), s, options{trips: 2 * len(stories), seed: 1})
		if err == nil {
			err = d.trade(t.Context())
		}
		if err != nil {
			return err
		}
		visits = d.visits
		honest, err = d.gather(t.Context())
		return errors.Join(err, d.report(t.Context()))
	})
	if err != nil {
		t.Fatal(err)
	}

	const booked = "trip-0001"
	seat := slices.IndexFunc(honest.seats, func(s seat) bool { return s.Trip == booked })
	room := slices.IndexFunc(honest.rooms, func(r room) bool { return r.Trip == booked })
	declined := slices.IndexFunc(honest.charges, func(c charge) bool { return c.Declined })
	refunded := slices.IndexFunc(honest.charges, func(c charge) bool { return c.Refunded })
	for _, c := range []struct {
		name, want string
		tamper     func(*evidence)
	}{
		{"a saga is stuck", "sagas", func(e *evidence) { s := e.sagas[booked]; s.Status = saga.Stuck; e.sagas[booked] = s }},
		{"another's passport", "seats", func(e *evidence) { e.seats[seat].Passport = visits[0].passportOf("traveller 2") }},
		{"the old date", "seats", func(e *evidence) { e.seats[seat].Day = firstDate }},
		{"a seat given up and held again", "seats", func(e *evidence) { e.seats = append(e.seats, e.seats[seat]); e.seats[seat].Freed = true }},
		{"a seat freed twice", "seats", func(e *evidence) { e.seatsGone-- }},
		{"both hotels", "rooms", func(e *evidence) { e.rooms = append(e.rooms, e.rooms[room]) }},
		{"a declined charge refunded", "money", func(e *evidence) { e.charges[declined].Refunded = true }},
		{"a refund missing", "money", func(e *evidence) { e.charges[refunded].Refunded = false }},
		{"charged for no trip", "money", func(e *evidence) { e.charges = append(e.charges, charge{Cents: 1}) }},
		{"a mail missing", "mail", func(e *evidence) { e.mails = e.mails[:len(e.mails)-1] }},
		{"a mail twice", "mail", func(e *evidence) { e.mails = append(e.mails, e.mails[0]) }},
	} {
		e := honest
		e.sagas, e.seats, e.rooms = maps.Clone(e.sagas), slices.Clone(e.seats), slices.Clone(e.rooms)
		e.charges, e.mails = slices.Clone(e.charges), slices.Clone(e.mails)
		c.tamper(&e)
		var failed []string
		for _, finding := range where(e.audit(visits), func(f stage.Finding) bool { return !f.OK }) {
			failed = append(failed, finding.Subject)
		}
		if diff := cmp.Diff([]string{c.want}, failed); diff != "" {
			t.Errorf("%s: failed findings (-want +got):\n%s", c.name, diff)
		}
	}
}
