package main

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func run(args ...string) (string, error) {
	var out strings.Builder
	command := newCommand()
	command.SetArgs(args)
	command.SetOut(&out)
	command.SetErr(io.Discard)
	err := command.Execute()
	return out.String(), err
}

// machine returns the roots of a GPU that works and one without a driver.
func machine(t *testing.T) (sys, dev string) {
	const good, bad = "sys/bus/pci/devices/0000:03:00.0/", "sys/bus/pci/devices/0000:04:00.0/"
	tree := fstest.MapFS{good + "driver": {Data: []byte("i915"), Mode: fs.ModeSymlink}, good + "drm/renderD128/dev": {}, "dev/dri/renderD128": {}}
	for name, content := range map[string]string{
		good + "vendor": "0x8086", good + "device": "0x56c0", good + "drm/card1/lmem_total_bytes": "1073741824",
		bad + "vendor": "0x8086", bad + "device": "0xe211",
	} {
		tree[name] = &fstest.MapFile{Data: []byte(content + "\n")}
	}
	root := t.TempDir()
	assert.NoError(t, os.CopyFS(root, tree))
	return filepath.Join(root, "sys"), filepath.Join(root, "dev")
}

func TestDiscoverPrintsJSON(t *testing.T) {
	sys, dev := machine(t)
	out, err := run("discover", "--sysfs-root", sys, "--devfs-root", dev, "-o", "json")
	assert.NoError(t, err)
	var got map[string][]map[string]any
	assert.NoError(t, json.Unmarshal([]byte(out), &got))
	for list, want := range map[string]map[string]any{
		"gpus": {
			"pciAddress": "0000:03:00.0", "deviceID": "0x56c0", "model": "Data Center GPU Flex 170", "driver": "i915", "integrated": false,
			"memoryMiB": 1024.0, "cardNode": "card1", "renderNode": "renderD128", "maxVFs": 0.0, "parentPCIAddress": "",
		},
		"skipped": {"pciAddress": "0000:04:00.0", "reason": "no kernel driver is bound to it"},
	} {
		if len(got[list]) != 1 {
			t.Fatalf("got %s", out)
		}
		for key, value := range want {
			if diff := cmp.Diff(value, got[list][0][key]); diff != "" {
				t.Errorf("%s: %s", key, diff)
			}
		}
	}
}

func TestDiscoverPrints(t *testing.T) {
	sys, dev := machine(t)
	empty := t.TempDir()
	assert.NoError(t, os.MkdirAll(filepath.Join(empty, "bus/pci/devices"), 0o755))
	for name, test := range map[string]struct{ sys, output, want string }{
		"a row for each GPU":          {sys, "table", "0000:03:00.0 0x56c0 Data Center GPU Flex 170 i915 1024 MiB card1 renderD128"},
		"why a GPU is skipped":        {sys, "table", "Skipped 0000:04:00.0: no kernel driver"},
		"the cure for it":             {sys, "table", "Cure: load xe or i915"},
		"why a GPU has no VFs":        {sys, "table", "0000:03:00.0 is limited: it shows no SR-IOV capability"},
		"that there is no GPU":        {empty, "table", "No usable Intel GPU"},
		"empty lists instead of null": {empty, "json", `{ "gpus": [], "skipped": [] }`},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := run("discover", "--sysfs-root", test.sys, "--devfs-root", dev, "-o", test.output)
			assert.NoError(t, err)
			if !strings.Contains(strings.Join(strings.Fields(out), " "), test.want) {
				t.Errorf("got:\n%s", out)
			}
		})
	}
}

func TestDiscoverExplainsVFIOOnRequest(t *testing.T) {
	sys, dev := machine(t)
	for flag, want := range map[string]bool{"--vfio": true, "--vfio=false": false} {
		out, err := run("discover", "--sysfs-root", sys, "--devfs-root", dev, flag)
		if err != nil || strings.Contains(out, "intel_iommu=on") != want {
			t.Errorf("%s gives error %v and:\n%s", flag, err, out)
		}
	}
}

func TestWrongArguments(t *testing.T) {
	sys, dev := machine(t)
	for name, test := range map[string]struct {
		sys, dev string
		args     []string
		want     string
	}{
		"a sysfs root that is missing":        {sys + "x", dev, []string{"discover"}, "open sysfs root"},
		"a sysfs root that is something else": {dev, dev, []string{"discover"}, "is not a sysfs root"},
		"a devfs root that is missing":        {sys, dev + "x", []string{"discover"}, "open devfs root"},
		"a devfs root that is something else": {sys, sys, []string{"discover"}, "devfs root is wrong"},
		"an unknown output form":              {sys, dev, []string{"discover", "-o", "xml"}, "table|json"},
		"no node name":                        {sys, dev, []string{"--node-name="}, "--node-name is required"},
		"a wrong procfs root":                 {sys, dev, []string{"--node-name=a", "--procfs-root", dev}, "is not a procfs root"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := run(append(test.args, "--sysfs-root", test.sys, "--devfs-root", test.dev)...)
			assert.ErrorContains(t, err, test.want)
		})
	}
}
