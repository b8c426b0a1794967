package localpg

import (
	"context"
	"os"
	"strings"
	"sync"
)

var shared struct {
	sync.Mutex
	server *Server
}

// UsersURL returns DATABASE_URL, or "" if the shared server is a private one.
func UsersURL() string { return strings.TrimSpace(os.Getenv("DATABASE_URL")) }

// SharedURL returns DATABASE_URL if it is set, and else the URL of this process's one shared server, which the first
// call starts.
func SharedURL(ctx context.Context) (string, error) {
	if url := UsersURL(); url != "" {
		return url, nil
	}
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		server, err := Start(ctx, Options{})
		if err != nil {
			return "", err
		}
		shared.server = server
	}
	return shared.server.URL(), nil
}

// CloseShared ends the shared server now, if there is one, rather than just after this process.
func CloseShared() error {
	shared.Lock()
	defer shared.Unlock()
	server := shared.server
	if server == nil {
		return nil
	}
	shared.server = nil
	return server.Close()
}
