package brokerlist_test

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/brokerlist"
	"github.com/inorder/inorder/internal/testharness/fuzztest"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a:9092", " a:1,\r\n[::1]:65535 b:2,", "a:0", "a", `"a:1"`, "kafka://user:secret@a:1", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := brokerlist.Parse("user:secret@" + text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Fatalf("with a password: %v", err)
		}
		var addrs []string
		var err error
		if fuzztest.Bounded(t, len(text), func() { addrs, err = brokerlist.Parse(text) }); err != nil {
			return
		}
		for _, addr := range addrs {
			if host, port, err := net.SplitHostPort(addr); err != nil || host == "" || strings.Trim(port, "0") == "" {
				t.Fatalf("accepted %q", addr)
			}
		}
		if again, err := brokerlist.Parse(strings.Join(addrs, " ,\r\n")); err != nil || !slices.Equal(again, addrs) {
			t.Fatalf("%q came back as %q, %v", addrs, again, err)
		}
	})
}
