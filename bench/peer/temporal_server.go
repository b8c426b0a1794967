package peer

import (
	_ "embed"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// The server's version, and those of its two schemas.
const temporalVersion, mainVersion, visibilityVersion = "v1.30.4", "1.18", "1.13"

//go:embed temporal.yaml
var temporalConfig string

// temporalTuning lifts the rate limits, and spares tasks their way through the
// matching service where it can. Without the version check, the server calls nobody.
const temporalTuning = `
frontend.enableServerVersionCheck: [{value: false}]
frontend.rps: [{value: 100000}]
frontend.namespaceRPS: [{value: 100000}]
matching.rps: [{value: 100000}]
history.rps: [{value: 100000}]
matching.numTaskqueueReadPartitions: [{value: 1}]
matching.numTaskqueueWritePartitions: [{value: 1}]
system.enableActivityEagerExecution: [{value: true}]
system.enableEagerWorkflowStart: [{value: true}]
system.namespaceCacheRefreshInterval: [{value: 1s}]
`

// temporalHome returns a folder of the user's cache with the server.
// Go builds it on first use, which takes some minutes.
func temporalHome(r *rig.Run) string {
	home := filepath.Join(rig.Must(os.UserCacheDir()), "inorder", "temporal-"+temporalVersion)
	if _, err := os.Stat(filepath.Join(home, "server")); err != nil {
		rig.Check(r.Group.Run(r.Ctx, tether.Command{
			Path: "go", Args: []string{"install", "go.temporal.io/server/cmd/server@" + temporalVersion}, Env: []string{"GOBIN=" + home},
		}))
	}
	return home
}

// temporalSchema is a database as Temporal's own tool would set it up.
func temporalSchema(r *rig.Run, name, version string) *rig.DB {
	db := r.Database(rig.Fixture{Name: "Temporal's schema " + name, Build: func(db *rig.DB) {
		db.Exec(string(rig.Must(os.ReadFile(filepath.Join(temporalSource(r), "schema", "postgresql", "v12", name, "schema.sql")))))
	}})
	db.Exec(`CREATE TABLE schema_version AS SELECT 0 AS version_partition, current_database()::text AS db_name, '` + version + `' AS curr_version`)
	// As for the other peers, no plan that was made for an empty table may cripple it.
	db.Exec(`ALTER DATABASE ` + db.Name + ` SET enable_seqscan = off`)
	db.Exec(`ALTER DATABASE ` + db.Name + ` SET jit = off`)
	return db
}

// startTemporal runs a server until the run ends, and returns its address.
func startTemporal(r *rig.Run) (address string, server *tether.Process) {
	binary := filepath.Join(temporalHome(r), "server")
	main, visibility := temporalSchema(r, "temporal", mainVersion), temporalSchema(r, "visibility", visibilityVersion)
	conn, port := main.Pool.Config().ConnConfig, func() string { return strconv.Itoa(rig.Must(r.Group.Port())) }
	values := map[string]string{
		"DATABASE": main.Name, "VISIBILITY": visibility.Name, "USER": conn.User, "PASSWORD": conn.Password,
		"POSTGRES": net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port))),
		"FRONTEND": port(), "DYNAMIC": filepath.Join(r.Group.Dir, "temporal-tuning.yaml"),
	}
	config := filepath.Join(r.Group.Dir, "temporal.yaml")
	rig.Check(os.WriteFile(values["DYNAMIC"], []byte(temporalTuning), 0o600))
	rig.Check(os.WriteFile(config, []byte(os.Expand(temporalConfig, func(name string) string {
		if name == "PORT" {
			return port()
		}
		return values[name]
	})), 0o600))
	return "127.0.0.1:" + values["FRONTEND"], r.Start(tether.Command{
		Path: binary, Args: []string{"--config-file", config, "--allow-no-auth", "start"},
		Env: []string{"GOGC=400", "TEMPORAL_VERSION_CHECK_DISABLED=1"},
	})
}

// temporalSource returns the server's folder in the module cache.
func temporalSource(r *rig.Run) string {
	download := exec.CommandContext(r.Ctx, "go", "mod", "download", "-json", "go.temporal.io/server@"+temporalVersion)
	download.Dir = r.Group.Dir // Outside any module, whose go.sum would change.
	var module struct{ Dir string }
	rig.Check(json.Unmarshal(rig.Must(download.Output()), &module))
	return module.Dir
}
