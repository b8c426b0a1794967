package tether

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Port reserves a TCP port on 127.0.0.1 until the group closes, so that a server can stop and come back on it.
//
// The port lies below the range from which kernels give out ports, so no connection takes it by chance. A UDP socket
// of the same number is the lock that keeps other groups away, in this process and in others.
func (g *Group) Port() (int, error) {
	var err error
	for range 200 {
		port := 12000 + rand.IntN(20000)
		if err = g.reserve(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port on 127.0.0.1: %w", err)
}

func (g *Group) reserve(port int) error {
	loopback := net.IPv4(127, 0, 0, 1)
	lock, err := net.ListenUDP("udp4", &net.UDPAddr{IP: loopback, Port: port})
	if err != nil {
		return err
	}
	probe, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback, Port: port})
	if err != nil {
		_ = lock.Close()
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ports = append(g.ports, lock)
	return probe.Close()
}
