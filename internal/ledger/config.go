package ledger

import (
	"errors"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"sigs.k8s.io/json"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// vfioKind is the only opaque configuration of this driver. It has no fields.
const vfioKind = "VFIOConfig"

// ErrConfig means that a claim or its class has opaque configuration that the driver does not take.
var ErrConfig = errors.New("the configuration for driver " + names.Driver + " is refused")

// ForVM reports whether a result's class asks for VFIO. Only the scheduler can mark configuration as
// coming from a class, and only an admin can write one.
func (c Claim) ForVM(result Result) bool {
	return slices.ContainsFunc(c.Config, func(config resourceapi.DeviceAllocationConfiguration) bool {
		return isOurs(config) && config.Source == resourceapi.AllocationConfigSourceClass && isVFIO(config) &&
			(len(config.Requests) == 0 || slices.Contains(config.Requests, result.Request) ||
				slices.Contains(config.Requests, resourceclaim.BaseRequestRef(result.Request)))
	})
}

func (c Claim) checkConfig() error {
	for _, config := range c.Config {
		switch {
		case !isOurs(config):
		case config.Source != resourceapi.AllocationConfigSourceClass:
			return fmt.Errorf("%w: a claim cannot have its own; for VFIO, use a class that gives it", ErrConfig)
		case !isVFIO(config):
			return fmt.Errorf("%w: a class can have only apiVersion %s, kind %s, with no other field", ErrConfig, v1alpha2.SchemeGroupVersion, vfioKind)
		}
	}
	return nil
}

func isOurs(config resourceapi.DeviceAllocationConfiguration) bool {
	return config.Opaque != nil && config.Opaque.Driver == names.Driver
}

func isVFIO(config resourceapi.DeviceAllocationConfiguration) bool {
	var header metav1.TypeMeta
	unknown, err := json.UnmarshalStrict(config.Opaque.Parameters.Raw, &header)
	return err == nil && len(unknown) == 0 && header.GroupVersionKind() == v1alpha2.SchemeGroupVersion.WithKind(vfioKind)
}
