package main

import (
	"strings"
	"testing"
)

func TestSettingsTakeTheWordsThatPeopleType(t *testing.T) {
	f := setUp(t)
	f.contains(f.run(0, "", "version", "--json=ON"), `"version"`)
	f.contains(f.run(0, "", "version", "--json=off"), "inorder ")
	f.contains(f.run(exitUsage, "", "relay", "--kafka-tls=maybe"), "--kafka-tls", "neither on")
	f.contains(f.run(exitUsage, "", "relay", "--log-level=loud"), "--log-level")

	f.append(1, "one")
	log := f.relay("--log-level", "Warning", "--kafka-tls=off")
	f.awaitHealth()
	equal(f, "logs information", false, strings.Contains(log.String(), "level=INFO"))
}
