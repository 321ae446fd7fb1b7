package node

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const reasonNotWritable = "SysfsNotWritable"

var errGone = errors.New("it has left the PCI bus")

// isRefusal reports whether a failure shows that the plugin may not change GPUs at all.
func isRefusal(err error) bool {
	return !errors.As(err, new(saveError)) && (errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EACCES))
}

// isFaultOfGPU leaves out what is the node's or another's doing, and what has a taint of its own.
func isFaultOfGPU(err error) bool {
	others := []error{errForeignVFs, errMustStayBound, pci.ErrInVM, sriov.ErrInUse, errGone, sriov.ErrUnsupported}
	return !errors.As(err, new(saveError)) && !isRefusal(err) && !slices.ContainsFunc(others, func(other error) bool { return errors.Is(err, other) })
}

// blame says which GPUs are to be tainted, and which claims' pods are to go elsewhere. Without a taint
// or a retired offer, a pod's replacement would only come here again. It needs the lock.
func (n *Node) blame(claimed map[string][]v1alpha2.AllocatedGpu) (gpus, claims map[string]string) {
	gpus, claims = map[string]string{}, map[string]string{}
	for gpu, failed := range n.failedClaims {
		for uid, err := range failed {
			if retired := n.state.Offers.Retired(); slices.ContainsFunc(claimed[uid], func(device v1alpha2.AllocatedGpu) bool { return retired.Has(device.Offer) }) {
				claims[uid] = err.Error()
			} else if isFaultOfGPU(err) {
				gpus[gpu], claims[uid] = err.Error(), err.Error()
			}
		}
	}
	return gpus, claims
}

// refusalFindings says why GPUs that could have VFs are offered without, if refusal is not nil.
func refusalFindings(gpus []discovery.GPU, refusal error) (findings []v1alpha2.Finding) {
	for _, gpu := range gpus {
		if refusal != nil && gpu.MaxVFs > 0 {
			findings = append(findings, v1alpha2.Finding{
				PCIAddress: gpu.Address, Reason: reasonNotWritable, Cause: fmt.Sprintf("the plugin may not make VFs: %v", refusal),
				Cure: "let it write to the host's /sys and restart it, or set plugin.makeVFs=false",
			})
		}
	}
	return findings
}
