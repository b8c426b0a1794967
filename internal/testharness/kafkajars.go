package testharness

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"

	"github.com/inorder/inorder/internal/testharness/tether"
)

//go:embed kafka.pom.xml
var kafkaPOM []byte

// kafkaJars returns the folder of Kafka's jars in the user's cache. Maven fills it on first use.
func kafkaJars(ctx context.Context, group *tether.Group) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(kafkaPOM)
	jars := filepath.Join(cache, "inorder", fmt.Sprintf("kafka-%x", sum[:6]))
	if exists(jars) {
		return jars, nil
	}
	if err := os.MkdirAll(filepath.Dir(jars), 0o750); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(jars), "download-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := os.WriteFile(filepath.Join(scratch, "pom.xml"), kafkaPOM, 0o600); err != nil {
		return "", err
	}
	err = group.Run(ctx, tether.Command{Path: "mvn", Dir: scratch, Args: []string{
		"--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
	}})
	if err != nil {
		return "", fmt.Errorf("resolve Kafka's jars, which needs Maven and Java 17 or later: %w", err)
	}
	// Processes may race to here. One rename wins, and nobody sees half a folder.
	if err := os.Rename(filepath.Join(scratch, "target", "dependency"), jars); err != nil && !exists(jars) {
		return "", err
	}
	return jars, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
