package deploy_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// Were only one of them to outlive its container, the database would disagree with the broker about what is published.
func TestComposeKeepsKafkasLogsAndTheDatabaseInNamedVolumes(t *testing.T) {
	var compose struct {
		Services map[string]struct {
			Environment map[string]string
			Volumes     []string
		}
		Volumes map[string]any
	}
	if err := yaml.Unmarshal(must(os.ReadFile("../compose.yaml")), &compose); err != nil {
		t.Fatal(err)
	}
	for service, data := range map[string]string{"kafka": compose.Services["kafka"].Environment["KAFKA_LOG_DIRS"], "postgres": "/var/lib/postgresql"} {
		if !slices.ContainsFunc(compose.Services[service].Volumes, func(mount string) bool {
			volume, path, _ := strings.Cut(mount, ":")
			_, named := compose.Volumes[volume]
			return named && path == data
		}) {
			t.Errorf("%s keeps its data in %q, which is no named volume", service, data)
		}
	}
}
