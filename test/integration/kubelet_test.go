//go:build integration

package integration

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	resourceapi "k8s.io/api/resource/v1"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// dial connects to the plugin as the kubelet does.
func (n *node) dial(t *testing.T) drapb.DRAPluginClient {
	t.Helper()
	connection, err := grpc.NewClient("unix://"+filepath.Join(n.root, "plugins", names.Driver, "dra.sock"),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return drapb.NewDRAPluginClient(connection)
}

func references(claim *resourceapi.ResourceClaim) []*drapb.Claim {
	return []*drapb.Claim{{Namespace: claim.Namespace, Name: claim.Name, Uid: string(claim.UID)}}
}

func (n *node) tryPrepare(t *testing.T, claim *resourceapi.ResourceClaim) error {
	t.Helper()
	response, err := n.dial(t).NodePrepareResources(t.Context(), &drapb.NodePrepareResourcesRequest{Claims: references(claim)})
	if err != nil {
		return err
	}
	result := response.GetClaims()[string(claim.UID)]
	if result.GetError() != "" {
		return errors.New(result.GetError())
	}
	return differs(len(claim.Status.Allocation.Devices.Results), len(result.GetDevices()))
}

// prepare asks again after a timeout, as the kubelet does, and returns what the ledger then lists.
func (n *node) prepare(t *testing.T, claim *resourceapi.ResourceClaim) v1alpha2.PreparedClaim {
	t.Helper()
	eventually(t, func() error { return n.tryPrepare(t, claim) })
	return n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		_, prepared := state.Spec.PreparedClaims[string(claim.UID)]
		return unless(prepared, "claim %s is not listed as prepared", claim.Name)
	}).Spec.PreparedClaims[string(claim.UID)]
}

func (n *node) unprepare(t *testing.T, claim *resourceapi.ResourceClaim) {
	t.Helper()
	response, err := n.dial(t).NodeUnprepareResources(t.Context(), &drapb.NodeUnprepareResourcesRequest{Claims: references(claim)})
	must(t, err)
	must(t, differs("", response.GetClaims()[string(claim.UID)].GetError()))
}

// awaitIdle waits until no reservation, prepared claim, taint, CDI spec, VF or quota is left.
func (n *node) awaitIdle(t *testing.T) {
	t.Helper()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		specs, err := os.ReadDir(filepath.Join(n.root, "cdi"))
		state.Spec.AllocatableDevices = nil
		return errors.Join(err, differs(v1alpha2.GpuAllocationStateSpec{}, state.Spec), differs(0, len(specs)), differs([]string{}, n.kernel.Leftovers()))
	})
}
