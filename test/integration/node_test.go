//go:build integration

package integration

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// The first GPUs of a machine of Flex 170s.
const (
	flex0 = "0000:03:00.0-0x56c0"
	flex1 = "0000:04:00.0-0x56c0"
	flex2 = "0000:05:00.0-0x56c0"
)

// node is a Node with a running plugin on a simulated kernel.
type node struct {
	name, root   string
	cluster      *cluster
	kernel       *sim.Kernel
	options      []option
	probeAddress string
	plugin       *program
}

// newNode takes a list such as "flex-170:2,igpu".
func newNode(t *testing.T, gpus string, options ...option) *node {
	t.Helper()
	return shared.addNode(t, machineOf(t, gpus), options...)
}

func machineOf(t *testing.T, gpus string) sim.Machine {
	t.Helper()
	machine, err := sim.ParseGPUList(gpus)
	assert.NoError(t, err)
	return machine
}

func (c *cluster) addNode(t *testing.T, machine sim.Machine, options ...option) *node {
	t.Helper()
	n := c.addBareNode(t, machine, options...)
	n.startPlugin(t)
	return n
}

// addBareNode leaves it to the test to start the plugin.
func (c *cluster) addBareNode(t *testing.T, machine sim.Machine, options ...option) *node {
	t.Helper()
	kernel, err := sim.New(machine, sim.Options{})
	assert.NoError(t, err)
	root, err := os.MkdirTemp("", "n") //nolint:usetesting // t.TempDir is too long for a socket's path.
	assert.NoError(t, err)
	assert.NoError(t, os.Mkdir(filepath.Join(root, "plugins_registry"), 0o700))
	n := &node{name: uniqueName("node"), root: root, cluster: c, kernel: kernel, options: options}
	n.join(t)
	t.Cleanup(func() {
		assert.NoError(t, errors.Join(
			n.plugin.stop(),
			differs([]sim.Violation{}, kernel.Violations()),
			c.Core.CoreV1().Nodes().Delete(context.WithoutCancel(t.Context()), n.name, metav1.DeleteOptions{}),
			os.RemoveAll(root),
		))
	})
	return n
}

// join creates the Node, as its kubelet would.
func (n *node) join(t *testing.T) *corev1.Node {
	t.Helper()
	object, err := n.cluster.Core.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{corev1.LabelHostname: n.name}},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}},
	}, metav1.CreateOptions{})
	assert.NoError(t, err)
	return object
}

func (n *node) path() string      { return "/api/v1/nodes/" + n.name }
func (n *node) statePath() string { return statesPath + "/" + n.name }

func (n *node) awaitState(t *testing.T, check func(*v1alpha2.GpuAllocationState) error) (state *v1alpha2.GpuAllocationState) {
	t.Helper()
	eventually(t, func() (err error) {
		if state, err = n.cluster.GPU.GpuV1alpha2().GpuAllocationStates(driverNamespace).Get(t.Context(), n.name, metav1.GetOptions{}); err != nil {
			return err
		}
		return check(state)
	})
	return state
}

func (n *node) state(t *testing.T) *v1alpha2.GpuAllocationState {
	t.Helper()
	return n.awaitState(t, func(*v1alpha2.GpuAllocationState) error { return nil })
}

// reservation waits for the controller to reserve a claim.
func (n *node) reservation(t *testing.T, claim *resourceapi.ResourceClaim) v1alpha2.AllocatedGpus {
	t.Helper()
	return n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		_, reserved := state.Spec.AllocatedClaims[string(claim.UID)]
		return unless(reserved, "claim %s is not reserved", claim.Name)
	}).Spec.AllocatedClaims[string(claim.UID)].Gpus
}

func (n *node) ownSlices() metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "spec.driver=" + names.Driver + ",spec.nodeName=" + n.name}
}

// offers returns the published devices by name, or an error while the pool is incomplete.
func (n *node) offers(t *testing.T) (map[string]resourceapi.Device, error) {
	list, err := n.cluster.Core.ResourceV1().ResourceSlices().List(t.Context(), n.ownSlices())
	if err != nil {
		return nil, err
	}
	devices := map[string]resourceapi.Device{}
	for _, slice := range list.Items {
		if slice.Spec.Pool.ResourceSliceCount != int64(len(list.Items)) || slice.Spec.Pool != list.Items[0].Spec.Pool {
			return nil, errors.New("the pool is incomplete")
		}
		for _, device := range slice.Spec.Devices {
			devices[device.Name] = device
		}
	}
	return devices, unless(len(devices) > 0, "nothing is published")
}

// awaitTaints waits until a GPU's whole offer has exactly these reasons.
func (n *node) awaitTaints(t *testing.T, uid string, reasons ...string) {
	t.Helper()
	eventually(t, func() error {
		offers, err := n.offers(t)
		var got []string
		for _, taint := range offers[names.Device(uid)].Taints {
			got = append(got, strings.TrimPrefix(taint.Key, "gpu.intel.com/"))
		}
		return errors.Join(err, differs(reasons, got))
	})
}
