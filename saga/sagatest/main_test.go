package sagatest_test

import (
	"testing"

	"github.com/inorder/inorder/internal/testharness"
)

func TestMain(m *testing.M) { testharness.Main(m) }
