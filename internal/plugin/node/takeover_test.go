package node_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	cdiapi "tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// estate is a node as Intel's driver leaves it, with the claims of the fixture.
type estate struct {
	*nodetest.Rig
	t      *testing.T
	file   string
	claims []ledger.Claim
}

const vfOfVM = "0000:05:00.3"

func intelResult(request, address string) ledger.Result {
	return ledger.Result{Request: request, Driver: names.Driver, Pool: nodetest.Name, Device: names.Device(address + "-0x56c0")}
}

func newEstate(t *testing.T) *estate {
	r := nodetest.New(t, twoFlex, sim.GPU{Preset: "flex-170", ExistingVFs: 4})
	e := &estate{Rig: r, t: t, file: filepath.Join(filepath.Dir(r.Checkpoint.Path), "preparedClaims.json"), claims: []ledger.Claim{
		{Held: []ledger.Result{intelResult("gpu", first)}},
		{Held: []ledger.Result{intelResult("gpu", second)}},
		{Held: []ledger.Result{intelResult("first", "0000:05:00.1"), intelResult("second/any", "0000:05:00.2")}},
		{Held: []ledger.Result{intelResult("gpu", vfOfVM)}},
		{Admin: []ledger.Result{intelResult("all", first), intelResult("all", second)}},
	}}
	for i := range e.claims {
		e.claims[i].UID = fmt.Sprintf("00000000-0000-4000-8000-%012d", i+1)
		r.Allocate(e.claims[i])
	}
	fixture, err := os.ReadFile("takeover/testdata/preparedClaims.json")
	assert.NoError(t, errors.Join(err, os.WriteFile(e.file, fixture, 0o600), os.Mkdir(r.CDIRoot, 0o755)))
	for name, spec := range map[string][2]string{
		"intel.com-gpu.yaml": {"intel.com/gpu", "0000-03-00-0-0x56c0"},
		"gpu.intel.com_metadata_" + e.claims[0].UID + "_gpu.json": {"gpu.intel.com/metadata", "a"},
	} {
		const form = `{"cdiVersion":"0.5.0","kind":%q,"devices":[{"name":%q,"containerEdits":{"env":["A=b"]}}]}`
		assert.NoError(t, os.WriteFile(filepath.Join(r.CDIRoot, name), fmt.Appendf(nil, form, spec[0], spec[1]), 0o600))
	}
	e.bindToVFIO()
	// VMs keep their GPUs even where no new ones are admitted.
	r.Configure = func(config *node.Config) { config.Features.VFIO = false }
	return e
}

func (e *estate) bindToVFIO() {
	for _, address := range []string{second, vfOfVM} {
		assert.NoError(e.t, e.DRM().Function(address).Rebind("vfio-pci", "vfio-pci"))
	}
}

// resolve returns the nodes that a runtime gives for a CDI ID.
func (e *estate) resolve(id string) (nodes []string, err error) {
	cache, err := cdiapi.NewCache(cdiapi.WithSpecDirs(e.CDIRoot), cdiapi.WithAutoRefresh(false))
	assert.NoError(e.t, err)
	config := &oci.Spec{Process: &oci.Process{}, Linux: &oci.Linux{}}
	_, err = cache.InjectDevices(config, id)
	for _, device := range config.Linux.Devices {
		if device.Path != "/dev/vfio/vfio" && device.Path != "/dev/iommu" {
			nodes = append(nodes, strings.TrimPrefix(strings.TrimPrefix(device.Path, "/dev/"), "dri/"))
		}
	}
	return slices.Sorted(slices.Values(nodes)), err
}

// wantAdopted checks that the claims are held, and that the IDs which the kubelet has still work.
func (e *estate) wantAdopted() {
	e.t.Helper()
	if decision := e.Sync(); len(decision.Refused)+len(decision.Stranded) > 0 || len(e.NodeState.Spec.PreparedClaims) != len(e.claims) {
		e.t.Errorf("the controller decides %+v, with %v prepared", decision, e.NodeState.Spec.PreparedClaims)
	}
	report := e.Rescan()
	for _, address := range []string{first, second, "0000:05:00.1", "0000:05:00.2", vfOfVM} {
		function, _ := e.Function(address)
		got, err := e.resolve("intel.com/gpu=" + intelResult("", address).Device)
		if err != nil || !slices.Equal(got, slices.Sorted(slices.Values(function.Nodes))) {
			e.t.Errorf("%s has %v, and its old ID gives %v, error %v", address, function.Nodes, got, err)
		}
		if offers := report.Offers[address+"-0x56c0"].Offers; len(offers) == 0 || len(report.Missing) > 0 {
			e.t.Errorf("%s has the offers %+v, and missing are %v", address, offers, report.Missing)
		}
	}
	if got, err := e.resolve("intel.com/gpu-mei=mei0"); err != nil || !slices.Contains(got, e.DRM().MEINodes(first)[0]) {
		e.t.Errorf("the monitor gets %v, error %v", got, err)
	}
	wantDriver(e.t, e.Rig, second, "vfio-pci")
	wantDriver(e.t, e.Rig, vfOfVM, "vfio-pci")
}

func (e *estate) release() {
	e.t.Helper()
	for _, claim := range e.claims {
		e.Release(claim.UID)
	}
	e.Restart()
	e.WantNothingLeft()
	wantDriver(e.t, e.Rig, second, "i915")
	wantDriver(e.t, e.Rig, vfOfVM, "i915")
	if _, err := os.Stat(e.file); !errors.Is(err, fs.ErrNotExist) {
		e.t.Errorf("Intel's file is still there: %v", err)
	}
	if e.Rescan(); e.Node.Report().Offers[second+"-0x56c0"].MemoryMiB != 14248 {
		e.t.Errorf("the offers are %+v", e.Node.Report().Offers)
	}
}

func TestTakeover(t *testing.T) {
	for name, meanwhile := range map[string]func(*estate) error{
		"and release":             func(*estate) error { return nil },
		"and lose the checkpoint": func(e *estate) error { return os.Remove(e.Checkpoint.Path) },
		"and lose both copies":    func(e *estate) error { return errors.Join(os.Remove(e.Checkpoint.Path), os.Remove(e.Checkpoint.Spare)) },
		"and lose the specs":      func(e *estate) error { return os.RemoveAll(e.CDIRoot) },
	} {
		simtest.Run(t, name, func(t *testing.T) {
			e := newEstate(t)
			writes := e.Writes()
			e.Restart()
			e.wantAdopted()
			e.Stop()
			assert.NoError(t, meanwhile(e))
			e.Restart()
			e.wantAdopted()
			for _, claim := range e.claims {
				assert.NoError(t, e.Prepare(claim))
				e.Enter(claim)
			}
			if e.wantAdopted(); e.Writes() != writes {
				t.Error("the hardware changed")
			}
			e.release()
		})
	}
	simtest.Run(t, "and reboot", func(t *testing.T) {
		e := newEstate(t)
		e.Restart()
		e.Reboot()
		e.Restart()
		for _, claim := range e.claims {
			assert.NoError(t, e.Prepare(claim))
		}
		e.wantAdopted()
		e.release()
	})
	simtest.Run(t, "and reboot where the admin binds to VFIO", func(t *testing.T) {
		e := newEstate(t)
		e.Restart()
		e.Reboot()
		e.bindToVFIO()
		e.Restart()
		for _, claim := range e.claims {
			assert.NoError(t, e.Prepare(claim))
		}
		e.wantAdopted()
		e.Release(e.claims[1].UID)
		e.Settle()
		wantDriver(t, e.Rig, second, "vfio-pci")
	})
	simtest.Run(t, "holds GPUs against newcomers", func(t *testing.T) {
		e := newEstate(t)
		e.Restart()
		e.Deallocate(e.claims[0].UID)
		wantRefused(t, e.Rig, e.Share(first, 0, 0), "still held by claim "+e.claims[0].UID)
	})
	simtest.Run(t, "leaves a shared ID to the claim that stays", func(t *testing.T) {
		e := newEstate(t)
		e.Restart()
		const id = "intel.com/gpu=0000-03-00-0-0x56c0"
		e.Release(e.claims[0].UID)
		if got, err := e.resolve(id); err != nil || len(got) != 2 {
			t.Errorf("the monitor gets %v, error %v", got, err)
		}
		e.Release(e.claims[4].UID)
		_, err := e.resolve(id)
		assert.ErrorContains(t, err, "unresolvable")
	})
	simtest.Run(t, "happens once, even if the file cannot be renamed", func(t *testing.T) {
		e := newEstate(t)
		e.BeforeWrite = func(write string) error {
			if write == "rename preparedClaims.json" {
				return syscall.EIO
			}
			return nil
		}
		e.Restart()
		e.Release(e.claims[0].UID)
		if e.Restart(); len(e.Saved().Claims) != len(e.claims)-1 {
			t.Errorf("the claims are %v", e.Saved().Claims)
		}
	})
	simtest.Run(t, "happens once, even if all records are lost", func(t *testing.T) {
		e := newEstate(t)
		e.Restart()
		e.release()
		e.Stop()
		assert.NoError(t, os.Remove(e.Checkpoint.Path))
		e.Restart()
		e.WantNothingLeft()
	})
	simtest.Run(t, "keeps the VFs of a GPU that is handed out whole from others", func(t *testing.T) {
		e := newEstate(t)
		const parent = "0000:05:00.0"
		claim := ledger.Claim{UID: "a", Held: []ledger.Result{intelResult("gpu", parent)}}
		assert.NoError(t, os.WriteFile(e.file, []byte(`{"a":{"Devices":[{"Requests":["gpu"],"DeviceName":"0000-05-00-0-0x56c0"}]}}`), 0o600))
		e.Restart()
		assert.NoError(t, e.Prepare(claim))
		e.Enter(claim)
		offered := func() bool { e.Rescan(); return len(e.Rescan().Offers["0000:05:00.1-0x56c0"].Offers) > 0 }
		during := offered()
		if e.Release("a"); during || !offered() {
			t.Errorf("a VF was offered beside its parent: %t, and after it: %t", during, offered())
		}
	})
	simtest.Run(t, "says so once if the file is damaged", func(t *testing.T) {
		e := newEstate(t)
		assert.NoError(t, os.Truncate(e.file, 100))
		e.Restart()
		if e.Restart(); !slices.Equal(e.Warnings(), []string{node.ReasonTakeoverFailed}) {
			t.Errorf("warned of %v", e.Warnings())
		}
	})
}
