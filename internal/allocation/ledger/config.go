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

// The kinds of this driver's opaque configuration. They have no fields.
const (
	vfioKind = "VFIOConfig"
	// monitorKind is an admin's consent that a class gives the monitor without admin access.
	monitorKind = "MonitorConfig"
)

// ErrConfig means that a claim or its class has opaque configuration that the driver does not take.
var ErrConfig = errors.New("the configuration for driver " + names.Driver + " is refused")

// ForVM reports whether a result's class asks for VFIO.
func (c Claim) ForVM(result Result) bool {
	return c.classSays(vfioKind, result)
}

// GivesVFIO reports whether a class's devices are for VMs.
func GivesVFIO(class *resourceapi.DeviceClass) bool {
	return slices.ContainsFunc(class.Spec.Config, func(c resourceapi.DeviceClassConfiguration) bool {
		config := resourceapi.DeviceAllocationConfiguration{DeviceConfiguration: c.DeviceConfiguration}
		return isOurConfig(config) && hasKind(config, vfioKind)
	})
}

// classSays can be trusted: only the scheduler can mark configuration as coming from a class, and
// only an admin can write one.
func (c Claim) classSays(kind string, result Result) bool {
	return slices.ContainsFunc(c.Config, func(config resourceapi.DeviceAllocationConfiguration) bool {
		return isOurConfig(config) && config.Source == resourceapi.AllocationConfigSourceClass && hasKind(config, kind) &&
			(len(config.Requests) == 0 || slices.Contains(config.Requests, result.Request) ||
				slices.Contains(config.Requests, resourceclaim.BaseRequestRef(result.Request)))
	})
}

func (c Claim) checkConfig() error {
	for _, config := range c.Config {
		switch {
		case !isOurConfig(config):
		case config.Source != resourceapi.AllocationConfigSourceClass:
			return fmt.Errorf("%w: a claim cannot have its own; for VFIO, use a class that gives it", ErrConfig)
		case !hasKind(config, vfioKind) && !hasKind(config, monitorKind):
			return fmt.Errorf("%w: a class can have only apiVersion %s, kind %s or %s, with no other field", ErrConfig, v1alpha2.SchemeGroupVersion, vfioKind, monitorKind)
		}
	}
	return nil
}

func isOurConfig(config resourceapi.DeviceAllocationConfiguration) bool {
	return config.Opaque != nil && config.Opaque.Driver == names.Driver
}

func hasKind(config resourceapi.DeviceAllocationConfiguration, kind string) bool {
	var header metav1.TypeMeta
	unknown, err := json.UnmarshalStrict(config.Opaque.Parameters.Raw, &header)
	return err == nil && len(unknown) == 0 && header.GroupVersionKind() == v1alpha2.SchemeGroupVersion.WithKind(kind)
}
