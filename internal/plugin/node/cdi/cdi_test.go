package cdi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	oci "github.com/opencontainers/runtime-spec/specs-go"
	cdiapi "tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const uid = "0f8fad5b-d9cb-469f-a165-70867728950e"

func function(n uint32) cdi.Function {
	return cdi.Function{
		Address: fmt.Sprintf("0000:03:00.%d", n), MemoryMiB: 1024 * uint64(n), Millicores: 250,
		Card:   cdi.Node{Path: fmt.Sprintf("dri/card%d", n), Major: 226, Minor: n},
		Render: cdi.Node{Path: fmt.Sprintf("dri/renderD%d", 128+n), Major: 226, Minor: 128 + n},
	}
}

func vf(function cdi.Function) cdi.Device {
	return cdi.Device{Mode: v1alpha2.ModeVF, Functions: []cdi.Function{function}}
}

// inject writes a spec, and applies some of its devices as a runtime does.
func inject(t *testing.T, byPath cdi.ByPath, devices []cdi.Device, indexes ...int) *oci.Spec {
	t.Helper()
	root := filepath.Join(t.TempDir(), "cdi")
	dir, err := cdi.Open(root, byPath, "/opt/hook")
	assert.NoError(t, err)
	assert.NoError(t, dir.Write(uid, devices))
	cache, err := cdiapi.NewCache(cdiapi.WithSpecDirs(root), cdiapi.WithAutoRefresh(false))
	assert.NoError(t, err)
	config := &oci.Spec{Process: &oci.Process{}}
	for _, index := range indexes {
		_, err = cache.InjectDevices(config, cdi.ID(uid, index))
		assert.NoError(t, err)
	}
	return config
}

func TestContainerGetsItsOwnNodes(t *testing.T) {
	const card, render = "/dev/dri/card1 226:1 666", "/dev/dri/renderD129 226:129 666"
	headless, admin := function(1), function(1)
	headless.Card, admin.Firmware = cdi.Node{}, []cdi.Node{{Path: "mei0", Major: 240}}
	for name, test := range map[string]struct {
		byPath   cdi.ByPath
		function cdi.Function
		want     []string
	}{
		"with links made by the hook": {cdi.Links, function(1), []string{card, render, "/opt/hook [hook pci-0000:03:00.1-card=card1 pci-0000:03:00.1-render=renderD129]"}},
		"with nodes in place of links": {cdi.Nodes, function(1), []string{
			card, "/dev/dri/by-path/pci-0000:03:00.1-card 226:1 666", render, "/dev/dri/by-path/pci-0000:03:00.1-render 226:129 666",
		}},
		"without by-path":             {cdi.None, function(1), []string{card, render}},
		"without a card node":         {cdi.Links, headless, []string{render, "/opt/hook [hook pci-0000:03:00.1-render=renderD129]"}},
		"with firmware for root only": {cdi.None, admin, []string{card, render, "/dev/mei0 240:0 600"}},
	} {
		t.Run(name, func(t *testing.T) {
			config := inject(t, test.byPath, []cdi.Device{vf(function(2)), vf(test.function)}, 1)
			var got []string
			for _, node := range config.Linux.Devices {
				got = append(got, fmt.Sprintf("%s %d:%d %o", node.Path, node.Major, node.Minor, *node.FileMode))
				if !slices.ContainsFunc(config.Linux.Resources.Devices, func(rule oci.LinuxDeviceCgroup) bool {
					return rule.Allow && *rule.Major == node.Major && *rule.Minor == node.Minor && rule.Access == "rw"
				}) {
					t.Errorf("the cgroup does not allow %s", node.Path)
				}
			}
			if config.Hooks != nil {
				for _, hook := range config.Hooks.CreateContainer {
					got = append(got, fmt.Sprint(hook.Path, " ", hook.Args))
				}
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEnvironmentDescribesEveryDevice(t *testing.T) {
	env := inject(t, cdi.None, []cdi.Device{vf(function(1)), vf(function(2))}, 0, 1).Process.Env
	for _, want := range []string{
		"MODE=vf", "RENDER_NODE=/dev/dri/renderD130", "PCI_ADDRESS=0000:03:00.2", "MEMORY_MIB=2048", "MILLICORES=250",
		"RENDERD129_MEMORY_MIB=1024", "RENDERD130_MEMORY_MIB=2048",
	} {
		if !slices.Contains(env, "INTEL_GPU_"+want) {
			t.Errorf("%s is not in %v", want, env)
		}
	}
}

func TestDirListsOnlyItsOwnSpecs(t *testing.T) {
	root := t.TempDir()
	dir, err := cdi.Open(root, cdi.None, "")
	assert.NoError(t, err)
	for _, name := range []string{"other.com-claim_a.json", "gpu.intel.com-claim_b.json.tmp"} {
		assert.NoError(t, os.WriteFile(filepath.Join(root, name), nil, 0o600))
	}
	for _, claim := range []string{uid, "removed", "removed"} {
		assert.NoError(t, dir.Write(claim, []cdi.Device{vf(function(1))}))
	}
	assert.NoError(t, dir.Remove("removed"))
	assert.NoError(t, dir.Remove("removed"))
	if got, err := dir.Claims(); err != nil || !slices.Equal(got, []string{uid}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRemoveTakesHalfWrittenMetadataToo(t *testing.T) {
	root := t.TempDir()
	dir, err := cdi.Open(root, cdi.None, "")
	assert.NoError(t, err)
	const others = "gpu.intel.com_metadata_other_gpu.json"
	for _, name := range []string{others, "gpu.intel.com_metadata_" + uid + "_gpu.json", ".gpu.intel.com_metadata_" + uid + "_gpu.json.2406342214.tmp"} {
		assert.NoError(t, os.WriteFile(filepath.Join(root, name), nil, 0o600))
	}
	assert.NoError(t, dir.Remove(uid))
	if left, err := os.ReadDir(root); err != nil || len(left) != 1 || left[0].Name() != others {
		t.Errorf("left %v, error %v", left, err)
	}
}
