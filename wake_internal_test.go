package inorder

import (
	"testing"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/wake"
	"github.com/inorder/inorder/saga"
)

// A running engine would find the saga by polling too, so only the listener runs here.
func TestAnotherReplicaWakesTheEngine(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	var replicas [2]*Service
	for i := range replicas {
		var err error
		if replicas[i], err = New(db.Pool, Config{Name: "orders", Schema: db.Schema, NoRelay: true}); err != nil {
			t.Fatal(err)
		}
	}
	defer replicas[1].shareWakeUps(t.Context(), &parts{})()
	defer replicas[0].shareWakeUps(t.Context(), &parts{engine: new(saga.Engine)})()
	woken := wake.Of(replicas[0].sagas).Woken
	awaitWakeUp := func() {
		testharness.Eventually(t, "a wake-up", func() bool { return len(woken) > 0 })
		<-woken
	}
	awaitWakeUp() // It has begun to listen.
	replicas[1].Sagas().Wake()
	awaitWakeUp()
}
