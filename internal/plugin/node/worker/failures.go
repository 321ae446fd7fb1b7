package worker

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

var (
	// ErrForeignVFs means that a GPU has VFs which are not ours.
	ErrForeignVFs    = errors.New("someone else has made VFs on it")
	errMustStayBound = errors.New("its VFs are left alone, since unbinding one can crash the host; a reboot removes them")
	errGone          = errors.New("it has left the PCI bus")
)

// failure says why a GPU has not reached its desired state.
type failure struct {
	cause error
	// claims names those whose VFs have failed again and again.
	claims sets.Set[string]
}

// explain adds the cause, if there is one, to what a claim waits for.
func (f failure) explain(claim string, waiting error) error {
	switch {
	case f.cause == nil:
		return waiting
	case f.claims.Has(claim):
		return fmt.Errorf("%w, and %w: %w", waiting, ErrKeepsFailing, f.cause)
	}
	return fmt.Errorf("%w: %w", waiting, f.cause)
}

func (f failure) equal(other failure) bool {
	return sameText(f.cause, other.cause) && f.claims.Equal(other.claims)
}

func sameText(a, b error) bool { return fmt.Sprint(a) == fmt.Sprint(b) }

// Failures has what the workers could not do, by GPU.
type Failures map[string]failure

// Blame says which GPUs are to be tainted, and which claims' pods are to go elsewhere. Without a taint
// or a retired offer, a pod's replacement would only come here again.
func (f Failures) Blame(devices map[string][]v1alpha2.AllocatedGpu, retired sets.Set[string]) (gpus, claims map[string]string) {
	gpus, claims = map[string]string{}, map[string]string{}
	for gpu, failed := range f {
		for uid := range failed.claims {
			if slices.ContainsFunc(devices[uid], func(device v1alpha2.AllocatedGpu) bool { return retired.Has(device.Offer) }) {
				claims[uid] = failed.cause.Error()
			} else if isFaultOfGPU(failed.cause) {
				gpus[gpu], claims[uid] = failed.cause.Error(), failed.cause.Error()
			}
		}
	}
	return gpus, claims
}

// isDenied reports whether a failure shows that the plugin may not change GPUs at all.
func isDenied(err error) bool {
	return !errors.As(err, new(checkpoint.SaveError)) && (errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EACCES))
}

// isFaultOfGPU leaves out what is the node's or another's doing, and what has a taint of its own.
func isFaultOfGPU(err error) bool {
	others := []error{ErrForeignVFs, errMustStayBound, pci.ErrInVM, sriov.ErrInUse, errGone, sriov.ErrUnsupported}
	return !errors.As(err, new(checkpoint.SaveError)) && !isDenied(err) && !slices.ContainsFunc(others, func(other error) bool { return errors.Is(err, other) })
}
