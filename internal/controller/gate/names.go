package gate

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// contents is what a namespace's GpuGate is made from.
type contents struct {
	// isDrivers is true for the driver's own namespace, which also lists what all namespaces share.
	isDrivers  bool
	classes    []*resourceapi.DeviceClass
	parameters []*v1alpha2.GpuClaimParameters
	templates  []*resourceapi.ResourceClaimTemplate
	// claims has only those that pods can name.
	claims []*resourceapi.ResourceClaim
}

func (c contents) spec() v1alpha2.GpuGateSpec {
	var spec v1alpha2.GpuGateSpec
	holding := map[string]bool{}
	for _, class := range c.classes {
		holding[class.Name] = holdsGPUs(class)
	}
	templates, claims := map[string]bool{}, map[string]bool{}
	// Parameters stand in for what is about to be made from them.
	for _, params := range c.parameters {
		holds, isKnown := holding[params.Spec.ClassName]
		templates[params.Name] = holds || !isKnown
		claims[params.Name] = templates[params.Name] && params.Spec.Shareable
	}
	for _, template := range c.templates {
		templates[template.Name] = asksFor(holding, template.Spec.Spec)
	}
	for _, claim := range c.claims {
		claims[claim.Name] = asksFor(holding, claim.Spec)
	}
	spec.Templates, spec.Claims = bounded(templates), bounded(claims)
	if c.isDrivers {
		spec.Classes, spec.Resources = classesAndResources(c.classes)
	}
	return spec
}

func classesAndResources(all []*resourceapi.DeviceClass) (_, _ []string) {
	classes, resources := map[string]bool{}, map[string]bool{}
	for _, class := range all {
		classes[class.Name] = ledger.IsOurs(class)
		if holdsGPUs(class) {
			resources[resourceapi.ResourceDeviceClassPrefix+class.Name] = true
			if name := class.Spec.ExtendedResourceName; name != nil {
				resources[*name] = true
			}
		}
	}
	return bounded(classes), bounded(resources)
}

// holdsGPUs is false for other drivers' classes, and for those of monitors and of admin access.
func holdsGPUs(class *resourceapi.DeviceClass) bool {
	modes := compile.ModesOf(class)
	return ledger.IsOurs(class) && (len(modes) == 0 || slices.ContainsFunc(modes, func(mode v1alpha2.Mode) bool {
		return mode != v1alpha2.ModeMonitor && mode != names.ModeAdmin
	}))
}

func asksFor(classes map[string]bool, claim resourceapi.ResourceClaimSpec) bool {
	return slices.ContainsFunc(claim.Devices.Requests, func(request resourceapi.DeviceRequest) bool {
		isAdmin := request.Exactly != nil && ptr.Deref(request.Exactly.AdminAccess, false)
		return !isAdmin && slices.ContainsFunc(ledger.WaysOf(request), func(way resourceapi.DeviceSubRequest) bool { return classes[way.DeviceClassName] })
	})
}

// bounded returns the first of the names that are true.
func bounded(isListed map[string]bool) []string {
	listed := slices.DeleteFunc(sets.List(sets.KeySet(isListed)), func(name string) bool { return !isListed[name] })
	return listed[:min(len(listed), v1alpha2.MaxGateNames)]
}

// isGenerated reports whether Kubernetes has made a claim for a pod, or for a group of them.
func isGenerated(claim *resourceapi.ResourceClaim) bool {
	owner := metav1.GetControllerOfNoCopy(claim)
	return owner != nil && owner.Kind == "Pod" || metav1.HasAnnotation(claim.ObjectMeta, resourceapi.PodResourceClaimAnnotation)
}
