//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

// Rule 6: each field of a GpuAllocationState has one writer, and a plugin keeps to its node.
func TestSafety6WritersKeepToTheirFields(t *testing.T) {
	f := framework.Exclusive(t)
	plugin, controller := f.ClientsOf(framework.Plugin), f.ClientsOf(framework.Controller)

	const otherNode = "another-node"
	states := f.GPU.GpuV1alpha2().GpuAllocationStates(framework.DriverNamespace)
	_, err := states.Create(f.Ctx, &v1alpha2.GpuAllocationState{ObjectMeta: metav1.ObjectMeta{Name: otherNode}}, metav1.CreateOptions{})
	f.Must(err)
	t.Cleanup(func() { f.Must(states.Delete(f.Ctx, otherNode, metav1.DeleteOptions{})) })

	const (
		reserve = `{"spec":{"allocatedClaims":{"forged":{"gpus":[]}}}}`
		prepare = `{"spec":{"preparedClaims":{"forged":[]}}}`
		hide    = `{"spec":{"allocatableDevices":null}}`
		stop    = `{"status":"NotReady"}`
	)
	taint := func(reason string) string {
		return fmt.Sprintf(`{"spec":{"taintedDevices":{"0000:99:00.0-0x56c0":{"reasons":{%q:true}}}}}`, reason)
	}
	for name, test := range map[string]struct {
		as          framework.Clients
		node, patch string
		wantRefusal string
	}{
		"the plugin records a prepared claim":       {plugin, f.Node, prepare, ""},
		"the plugin sets its status":                {plugin, f.Node, stop, ""},
		"the plugin sets another node's status":     {plugin, otherNode, stop, "its own node"},
		"the plugin reserves":                       {plugin, f.Node, reserve, "only the controller"},
		"the plugin raises the controller's reason": {plugin, f.Node, taint(names.ReasonHeld), "its owner"},
		"the plugin raises an admin's reason":       {plugin, f.Node, taint("Maintenance"), "its owner"},
		"the controller reserves":                   {controller, f.Node, reserve, ""},
		"the controller raises its reason":          {controller, f.Node, taint(names.ReasonHeld), ""},
		"the controller raises an admin's reason":   {controller, f.Node, taint("Maintenance"), "its owner"},
		"the controller records a prepared claim":   {controller, f.Node, prepare, "only the node's plugin"},
		"the controller hides the GPUs":             {controller, f.Node, hide, "only the node's plugin"},
		"the controller sets the status":            {controller, f.Node, stop, "only the node's plugin"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := test.as.GPU.GpuV1alpha2().GpuAllocationStates(framework.DriverNamespace).
				Patch(t.Context(), test.node, types.MergePatchType, []byte(test.patch), metav1.PatchOptions{DryRun: dryRunIfAllowed(test.wantRefusal)})
			expectRefusal(t, err, test.wantRefusal)
		})
	}

	for node, wantRefusal := range map[string]string{f.Node: "", otherNode: "its own node"} {
		t.Run("the plugin publishes for "+node, func(t *testing.T) {
			_, err := plugin.Core.ResourceV1().ResourceSlices().Create(t.Context(), &resourceapi.ResourceSlice{
				ObjectMeta: metav1.ObjectMeta{GenerateName: "forged-"},
				Spec:       resourceapi.ResourceSliceSpec{Driver: names.Driver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: node, ResourceSliceCount: 1}},
			}, metav1.CreateOptions{DryRun: dryRunIfAllowed(wantRefusal)})
			expectRefusal(t, err, wantRefusal)
		})
	}
}

// dryRunIfAllowed keeps the writes that only show the token to work from misleading the driver.
func dryRunIfAllowed(wantRefusal string) []string {
	if wantRefusal == "" {
		return []string{metav1.DryRunAll}
	}
	return nil
}

func expectRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err != nil {
		t.Errorf("The write was refused: %v", err)
	} else if want != "" && (!apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want)) {
		t.Errorf("The write gave %v, want it forbidden with %q", err, want)
	}
}
