package snapshot_test

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestHowTheFileWasSavedDoesNotMatter(t *testing.T) {
	original := boot(t, "gpus: [{preset: arc-pro-b60, existingVFs: 2}]")
	clean := marshal(t, original.take())
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	assert.NoError(t, err)
	// This is what Helm does to a value.
	var value map[string]any
	assert.NoError(t, yaml.Unmarshal([]byte(clean), &value))
	asValue, err := yaml.Marshal(value)
	assert.NoError(t, err)
	for name, file := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte order mark": "\ufeff" + clean,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"indented":        strings.ReplaceAll(clean, "\n", "\n    "),
		"JSON":            string(asJSON),
		"Helm value":      string(asValue),
	} {
		equal(t, name, marshal(t, boot(t, file).take()), marshal(t, boot(t, clean).take()))
	}
}

// Whoever reviews a snapshot may delete or change any line.
func TestEditedFilesBootOrAreRefused(t *testing.T) {
	for _, preset := range []string{"arc-pro-b60", "igpu"} {
		lines := strings.Split(marshal(t, boot(t, "gpus: [{existingVFs: 1, preset: "+preset+"}]").take()), "\n")
		for i, line := range lines {
			start := line[:strings.LastIndex(line, " ")+1]
			for _, edited := range []string{"", start + "0", start + "18446744073709551615"} {
				file := strings.Join(slices.Concat(lines[:i], []string{edited}, lines[i+1:]), "\n")
				if machine, err := sim.ParseMachine([]byte(file)); err == nil {
					k, err := sim.New(machine, sim.Options{})
					assert.NoError(t, err)
					rig{Kernel: k, t: t}.scan()
				}
			}
		}
	}
}

func TestBadFilesAreExplained(t *testing.T) {
	clean := marshal(t, boot(t, b60).take())
	edit := func(old, with string) string { return strings.Replace(clean, old, with, 1) }
	head, _, _ := strings.Cut(clean, "      vendor:")
	for want, file := range map[string]string{
		"cut short":            head,
		"larger than":          clean + strings.Repeat("#", sim.MaxMachineBytes),
		"version 1, not 2":     edit("snapshotVersion: 1", "snapshotVersion: 2\nnovelty: true"),
		`unknown field "gpus"`: clean + "gpus: []",
		"a second document":    clean + "---\n" + clean,
		"sysfs[vendor]":        edit(" vendor: -r--r--r-- 0x8086", " vendor: Intel"),
		"sysfs[driver]":        edit("Lrwxrwxrwx xe", "Lrwxrwxrwx ../xe"),
		"holds no device ID":   edit("0xe211", "B60"),
		"pcieRoot":             edit("pci0000:00", "../x"),
		"0000:4d:00.0":         edit(pf, "03:00.0"),
		"not a relative path":  edit("dri/card0", "/dev/dri/card0"),
		"is not free":          clean + "groupMates: {'" + vf1 + "': {}}",
	} {
		if _, err := sim.ParseMachine([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
