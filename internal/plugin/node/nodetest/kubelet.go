package nodetest

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	cdiapi "tags.cncf.io/container-device-interface/pkg/cdi"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// Container is what a runtime makes of one device of a claim.
type Container struct {
	// Nodes holds paths below /dev.
	Nodes []string
	// Env is keyed without the prefix INTEL_GPU_.
	Env map[string]string
}

// Prepare asks the node as the kubelet does.
func (r *Rig) Prepare(claim ledger.Claim) error {
	ctx, cancel := context.WithTimeout(r.running, PrepareTimeout)
	defer cancel()
	return r.Node.Prepare(ctx, claim)
}

// Containers applies a claim's CDI spec, once for each of its devices.
func (r *Rig) Containers(claim ledger.Claim) []Container {
	r.t.Helper()
	var containers []Container
	var spec cdispec.Spec
	data, err := os.ReadFile(r.SpecFile(claim.UID))
	assert.NoError(r.t, cmp.Or(err, json.Unmarshal(data, &spec)))
	for i := range len(claim.Held) + len(claim.Admin) {
		_, name, _ := strings.Cut(cdi.ID(claim.UID, i), "=")
		at := slices.IndexFunc(spec.Devices, func(device cdispec.Device) bool { return device.Name == name })
		if at < 0 {
			r.t.Fatalf("the spec of %s has no device %s", claim.UID, name)
		}
		config := oci.Spec{Process: &oci.Process{}, Linux: &oci.Linux{}}
		edits := cdiapi.ContainerEdits{ContainerEdits: &spec.Devices[at].ContainerEdits}
		assert.NoError(r.t, cmp.Or(edits.Validate(), edits.Apply(&config)))
		container := Container{Env: map[string]string{}}
		for _, node := range config.Linux.Devices {
			container.Nodes = append(container.Nodes, strings.TrimPrefix(node.Path, "/dev/"))
		}
		for _, variable := range config.Process.Env {
			key, value, _ := strings.Cut(strings.TrimPrefix(variable, "INTEL_GPU_"), "=")
			container.Env[key] = value
		}
		containers = append(containers, container)
	}
	return containers
}

// SpecFile is where a claim's CDI spec is.
func (r *Rig) SpecFile(uid string) string {
	return path.Join(r.CDIRoot, "gpu.intel.com-claim_"+uid+".json")
}

// Enter starts a prepared claim's pod, which opens its nodes. It returns what the pod holds, and
// fails the test unless the pod has exactly the nodes of that.
func (r *Rig) Enter(claim ledger.Claim) []simtest.Function {
	r.t.Helper()
	var functions []simtest.Function
	for _, container := range r.Containers(claim)[:len(claim.Held)] {
		function, err := r.Function(container.Env["PCI_ADDRESS"])
		assert.NoError(r.t, err)
		var nodes []string
		for _, node := range container.Nodes {
			// All VMs have these two.
			if node != "vfio/vfio" && node != "iommu" {
				nodes = append(nodes, strings.TrimPrefix(node, "dri/"))
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(nodes)), slices.Sorted(slices.Values(function.Nodes))) {
			r.t.Fatalf("%s got nodes %v, and its device has %v", claim.UID, nodes, function.Nodes)
		}
		// A VF that someone else made is used like a GPU: nothing resets it between claims, and only
		// its driver keeps them apart. So the simulator is told that they are one tenant.
		tenant := claim.UID
		if function.VF != nil && container.Env["MODE"] != "vf" {
			tenant = "any claim"
		}
		for _, node := range nodes {
			file, err := r.Open(node, tenant)
			assert.NoError(r.t, err)
			r.open[claim.UID] = append(r.open[claim.UID], file)
		}
		functions = append(functions, function)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entered[claim.UID] = time.Now()
	return functions
}

func (r *Rig) runsSince(uid string, latest time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	began, runs := r.entered[uid]
	return runs && !began.Truncate(time.Second).After(latest)
}

// Idle has a claim's pod close its nodes and run on. The kernel frees no number that is open.
func (r *Rig) Idle(uid string) {
	r.t.Helper()
	for _, file := range r.open[uid] {
		assert.NoError(r.t, file.Close())
	}
	delete(r.open, uid)
}

// Exit ends a claim's pod.
func (r *Rig) Exit(uid string) {
	r.t.Helper()
	r.Idle(uid)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entered, uid)
}

// Run takes a claim all the way from its allocation to a running pod.
func (r *Rig) Run(uid string, results ...ledger.Result) (ledger.Claim, []simtest.Function) {
	r.t.Helper()
	claim := r.Reserve(uid, results...)
	assert.NoError(r.t, r.Prepare(claim))
	r.Sync()
	return claim, r.Enter(claim)
}

// Release ends the pods of claims in good order.
func (r *Rig) Release(uids ...string) {
	r.t.Helper()
	for _, uid := range uids {
		r.Exit(uid)
		assert.NoError(r.t, r.Node.Unprepare(uid))
		r.Deallocate(uid)
	}
	r.Sync()
}
