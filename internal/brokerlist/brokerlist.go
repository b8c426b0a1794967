// Package brokerlist reads lists of brokers as people type them.
package brokerlist

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"unicode"
)

// Split returns the addresses in entries, each of which may hold several, separated by commas or white space.
func Split(entries ...string) []string {
	return strings.FieldsFunc(strings.Join(entries, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// Parse is Split for at least one address, each of them host:port.
func Parse(entries ...string) ([]string, error) {
	addrs := Split(entries...)
	if len(addrs) == 0 {
		return nil, errors.New("give at least one address in Brokers, as host:port")
	}
	for i, addr := range addrs {
		if strings.ContainsAny(addr, "/@") { // Not quoted, since a URL may hold a password.
			return nil, fmt.Errorf("address %d in Brokers is a URL: give only host:port", i+1)
		}
		host, port, err := net.SplitHostPort(addr)
		if err != nil || host == "" || strings.ContainsAny(host, `"'`) {
			return nil, fmt.Errorf("%.100q in Brokers is not host:port", addr)
		}
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, fmt.Errorf("%.100q in Brokers needs a port from 1 to 65535", addr)
		}
	}
	return addrs, nil
}
