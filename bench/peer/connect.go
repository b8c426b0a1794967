package peer

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/internal/testharness/tether"
)

//go:embed connect.pom.xml
var connectPOM []byte

// connectJars returns the folder of jars in the user's cache. Maven fills it on first use.
func connectJars(r *rig.Run) string {
	sum := sha256.Sum256(connectPOM)
	home := filepath.Join(rig.Must(os.UserCacheDir()), "inorder", fmt.Sprintf("connect-%x", sum[:6]))
	jars := filepath.Join(home, "jars")
	if _, err := os.Stat(jars); err != nil {
		rig.Check(os.MkdirAll(home, 0o750))
		rig.Check(os.WriteFile(filepath.Join(home, "pom.xml"), connectPOM, 0o600))
		rig.Check(r.Group.Run(r.Ctx, tether.Command{Path: "mvn", Dir: home, Args: []string{
			"--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
		}}))
		rig.Check(os.Rename(filepath.Join(home, "target", "dependency"), jars))
	}
	return jars
}

// connectProcess is a standalone Kafka Connect. One serves every run, so that its JVM stays warm.
type connectProcess struct {
	url     string
	process *tether.Process
}

func connectWorker(r *rig.Run, brokers []string) connectProcess {
	return rig.Shared(r, "Kafka Connect", func() connectProcess {
		w := connectProcess{url: fmt.Sprint("http://127.0.0.1:", rig.Must(r.Group.Port()))}
		properties := filepath.Join(r.Group.Dir, "connect.properties")
		rig.Check(os.WriteFile(properties, []byte(strings.Join([]string{
			"listeners=" + w.url,
			"bootstrap.servers=" + strings.Join(brokers, ","),
			"offset.storage.file.filename=" + filepath.Join(r.Group.Dir, "connect.offsets"),
			"offset.flush.interval.ms=1000",
			"key.converter=org.apache.kafka.connect.storage.StringConverter",
			"value.converter=org.apache.kafka.connect.converters.ByteArrayConverter",
			"header.converter=org.apache.kafka.connect.storage.StringConverter",
			"plugin.discovery=service_load",
			"topic.creation.enable=false",
			"topic.tracking.enable=false",
		}, "\n")), 0o600))
		w.process = rig.Must(r.Group.Start(tether.Command{Path: "java", Dir: r.Group.Dir, Args: []string{
			"-cp", filepath.Join(connectJars(r), "*"), "-Xms2g", "-Xmx2g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
			"-XX:-UsePerfData", "-Djava.io.tmpdir=" + r.Group.Dir, "-Djava.net.preferIPv4Stack=true",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "org.apache.kafka.connect.cli.ConnectStandalone", properties,
		}}))
		rig.Check(w.process.Await(r.Ctx, func() bool { return w.call(r.Ctx, http.MethodGet, "/health", nil) == nil }))
		return w
	})
}

// call uses the REST interface.
func (w connectProcess) call(ctx context.Context, method, path string, config map[string]string) error {
	var body bytes.Buffer
	if config != nil {
		if err := json.NewEncoder(&body).Encode(config); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, w.url+path, &body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices || bytes.Contains(answer, []byte(`"state":"FAILED"`)) {
		return fmt.Errorf("%s %s on Kafka Connect: %s: %.2000s", method, path, response.Status, answer)
	}
	return err
}
