// Package fuzztest holds what the parsers' fuzz tests share.
package fuzztest

import (
	"runtime/metrics"
	"testing"
)

// Bounded fails the test if parse allocates out of proportion to an input of so many bytes.
// The count is the whole process's, so it leaves room for other goroutines.
func Bounded(t *testing.T, size int, parse func()) {
	t.Helper()
	before := allocated()
	parse()
	if used := allocated() - before; used > 8<<20+1000*uint64(size) {
		t.Fatalf("%d bytes of input took %d bytes of memory", size, used)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
