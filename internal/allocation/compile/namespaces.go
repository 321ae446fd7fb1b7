package compile

import (
	"errors"
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// ErrClassNotAllowed means that an admin has kept a DeviceClass to other namespaces.
var ErrClassNotAllowed = errors.New("is kept to other namespaces")

// CheckNamespace refuses a class to a namespace that its annotation leaves out. The chart's admission
// policy applies the same rule.
func CheckNamespace(class *resourceapi.DeviceClass, namespace string) error {
	list, restricted := class.Annotations[names.NamespacesAnnotation]
	if !restricted {
		return nil
	}
	for allowed := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(allowed) == namespace {
			return nil
		}
	}
	return fmt.Errorf("DeviceClass %s %w; an admin can add %s to them", class.Name, ErrClassNotAllowed, namespace)
}
