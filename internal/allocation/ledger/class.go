package ledger

import (
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// IsOurs reports whether a class selects this driver's devices. It goes by the selectors, since a class names no driver.
func IsOurs(class *resourceapi.DeviceClass) bool {
	_, annotated := class.Annotations[names.ModesAnnotation]
	return annotated || slices.ContainsFunc(class.Spec.Selectors, func(selector resourceapi.DeviceSelector) bool {
		return selector.CEL != nil && strings.Contains(selector.CEL.Expression, names.Driver)
	})
}
