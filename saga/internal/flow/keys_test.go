package flow

import "testing"

func TestKeysBeginWithTheTimeOfTheirSagaUnlessItsInstanceIsRandom(t *testing.T) {
	for instance, want := range map[string]string{
		"0d9c7c1e-3f0b-4a55-8f0e-6a1b2c3d4e5f": "b06415fb-045a-8bf3-b585-5da7de324782", // as release 1d70eb5 has it
		"01a2bc3d-4e5f-7a55-8f0e-6a1b2c3d4e5f": "01a2bc3d-4e5f-84e7-92ba-957ef5299079",
	} {
		if got := (&Saga{Instance: instance}).Key(&Frame{Address: "charge"}); got != want {
			t.Errorf("instance %s has the key %s, want %s", instance, got, want)
		}
	}
}
