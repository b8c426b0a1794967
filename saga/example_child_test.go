package saga_test

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

type (
	Family    struct{ Name, Visa string }
	Applicant struct{ Name, Visa string }
)

func (f Family) applicant() Applicant { return Applicant{Name: f.Name} }
func (f *Family) setVisa(a Applicant) { f.Visa = a.Visa }

var Granted = saga.NewSignal[string]("granted")

var Visa = saga.Define("visa.v1",
	saga.Wait[Applicant]{Name: "consulate", For: saga.Receive(Granted, func(a *Applicant, visa string) error {
		a.Visa = visa
		return nil
	})},
)

var Emigration = saga.Define("emigration.v1",
	saga.Child[Family, Applicant]{Name: "visa", Saga: Visa, Start: Family.applicant, Collect: (*Family).setVisa},
)

func ExampleChild() {
	var example exampleT
	defer example.cleanUp()
	r := sagatest.New(&example, Emigration)

	child := r.Start("family-7", Family{Name: "test"}).Active[0].Child
	check(Granted.Send(context.Background(), r.Client, child, "V-1234"))
	fmt.Println(child, r.Finish("family-7").State.Visa)
	// Output: family-7/visa V-1234
}
