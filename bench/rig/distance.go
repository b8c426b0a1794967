package rig

import (
	"context"
	"net"
	"time"
)

// Distance is a time that is added to each request to a server.
type Distance time.Duration

// Dial returns a connection whose writes take that long.
func (d Distance) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return distantConn{conn, time.Duration(d)}, nil
}

type distantConn struct {
	net.Conn
	delay time.Duration
}

func (c distantConn) Write(request []byte) (int, error) {
	time.Sleep(c.delay)
	return c.Conn.Write(request)
}

// At returns another pool on the database, from that far away.
func (db *DB) At(distance time.Duration) *DB {
	config := db.Pool.Config()
	if distance > 0 {
		config.ConnConfig.DialFunc = Distance(distance).Dial
	}
	return db.run.open(db.Name, config)
}
