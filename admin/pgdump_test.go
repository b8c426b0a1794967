//go:build pgdump

package admin_test

import (
	"fmt"
	"os"
	"os/exec"
)

func init() { dumpWith = (*fixture).pgDump }

// pgDump returns what pg_dump makes of the schema.
func (f *fixture) pgDump() string {
	f.Helper()
	server := f.db.Pool.Config().ConnConfig
	command := exec.CommandContext(f.Context(), "pg_dump", "--schema", f.db.Schema,
		"--host", server.Host, "--port", fmt.Sprint(server.Port), "--username", server.User, server.Database)
	command.Env = append(os.Environ(), "PGPASSWORD="+server.Password)
	dump, err := command.CombinedOutput()
	if err != nil {
		f.Fatalf("pg_dump: %v\n%s", err, dump)
	}
	return string(dump)
}
