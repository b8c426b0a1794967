package saga_test

import (
	"strings"
	"testing"

	"github.com/inorder/inorder/saga"
)

func TestMermaidDrawsEachFormOfStep(t *testing.T) {
	t.Parallel()
	pay := confirmed("pay", nil)
	pay.Undo = nil
	d := saga.Define[job]("job.v1", amend, finally,
		fallback(steps{pay}, steps{child("agent", step("a"))}),
		race(steps{waiting("wait")}, steps{saga.Repeat[job]{Name: "daily", Steps: steps{sleeping("nap", day)}}}),
	)
	equal(t, strings.Split(d.Mermaid(), "\n    "), []string{
		`flowchart TD`, `n0(["job.v1"])`,
		`n1{"either<br>fallback"}`, `n0 --> n1`,
		`n2[/"pay<br>external, then signal: go"/]`, `n1 -->|choice 1| n2`,
		`n3[["agent<br>saga: agent"]]`, `n1 -->|choice 2| n3`,
		`n4[/"race<br>race"\]`, `n2 & n3 --> n4`,
		`n5("wait<br>signal: go")`, `n4 --> n5`,
		`n6[/"daily<br>repeat"\]`, `n4 --> n6`, `n7("nap<br>wait")`, `n6 --> n7`, `n7 -.->|again| n6`,
		`n8["end<br>at any end"]`, `n5 & n7 --> n8`,
		`n9(["completed"])`, `n8 --> n9`,
		`n10["amend<br>signal: change"]`, "n0 -.->|at any point| n10\n",
	})
}
