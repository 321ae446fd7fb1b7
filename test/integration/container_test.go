//go:build integration

package integration

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	cdiapi "tags.cncf.io/container-device-interface/pkg/cdi"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// container has a claim's devices open, so that the kernel records whatever would hurt it.
type container struct {
	node  *node
	claim *resourceapi.ResourceClaim
	// edits is what the runtime would give it.
	edits cdispec.ContainerEdits
	open  []io.Closer
}

// run prepares a claim, starts a container with it, and waits for the GpuAllocationState to list it.
func (n *node) run(t *testing.T, claim *resourceapi.ResourceClaim) (c *container) {
	t.Helper()
	eventually(t, func() (err error) { c, err = n.tryRun(t, claim); return err })
	n.prepare(t, claim)
	return c
}

func (n *node) tryRun(t *testing.T, claim *resourceapi.ResourceClaim) (*container, error) {
	t.Helper()
	devices, err := n.prepareDevices(t, claim)
	if err != nil {
		return nil, err
	}
	specs, err := cdiapi.NewCache(cdiapi.WithSpecDirs(filepath.Join(n.root, "cdi")), cdiapi.WithAutoRefresh(false))
	assert.NoError(t, err)
	c := &container{node: n, claim: claim}
	for _, device := range devices {
		for _, id := range device.GetCdiDeviceIds() {
			found := specs.GetDevice(id)
			assert.NoError(t, unless(found != nil, "no CDI spec has %s", id))
			c.edits.DeviceNodes = append(c.edits.DeviceNodes, found.ContainerEdits.DeviceNodes...)
			c.edits.Mounts = append(c.edits.Mounts, found.ContainerEdits.Mounts...)
			if !slices.Contains(found.ContainerEdits.Env, "INTEL_GPU_MODE=monitor") {
				c.openAll(t, found.ContainerEdits)
			}
		}
	}
	return c, nil
}

func (c *container) openAll(t *testing.T, edits cdispec.ContainerEdits) {
	t.Helper()
	for _, variable := range edits.Env {
		name, ok := strings.CutPrefix(variable, "INTEL_GPU_RENDER_NODE=/dev/dri/")
		if !ok {
			name, ok = strings.CutPrefix(variable, "INTEL_GPU_VFIO_GROUP=/dev/")
		}
		if !ok {
			continue
		}
		if others := c.node.tenantsOf(name); len(others) > 0 && !slices.Contains(edits.Env, "INTEL_GPU_MODE=shared") {
			t.Errorf("claim %s was given %s, which %v have open", c.claim.Name, name, others)
		}
		file, err := c.node.kernel.Open(name, c.claim.Name)
		assert.NoError(t, err)
		c.open = append(c.open, file)
	}
}

func (n *node) tenantsOf(deviceNode string) []string {
	for _, gpu := range n.kernel.Status().GPUs {
		if slices.Contains(gpu.Nodes, deviceNode) {
			return gpu.Tenants
		}
		for _, vf := range gpu.VFs {
			if slices.Contains(vf.Nodes, deviceNode) {
				return vf.Tenants
			}
		}
	}
	return nil
}

// has reports whether the path of one of its device nodes starts with prefix.
func (c *container) has(prefix string) bool {
	return slices.ContainsFunc(c.edits.DeviceNodes, func(node *cdispec.DeviceNode) bool { return strings.HasPrefix(node.Path, prefix) })
}

func (c *container) exit(t *testing.T) {
	t.Helper()
	var err error
	for _, file := range c.open {
		err = errors.Join(err, file.Close())
	}
	assert.NoError(t, err)
}

// end has the container exit and its claim unprepared.
func (c *container) end(t *testing.T) {
	t.Helper()
	c.exit(t)
	c.node.unprepare(t, c.claim)
}
