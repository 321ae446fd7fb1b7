package compile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// notSpare returns the shortcut that leaves each GPU one VF offer for a large claim. Before it refuses a
// node, the scheduler would try every number of VFs on every idle GPU.
//
// An offer is spare if every GPU that has it also has one with more VFs that are large enough.
func notSpare(spec v1alpha2.GpuClaimParametersSpec, w way, gpus []v1alpha2.AllocatableGpu) []resourceapi.DeviceSelector {
	if spec.Count <= usualGroups || choosesVFCount(w.class) {
		return nil
	}
	fitting, best := sets.New[string](), sets.New[string]()
	for _, gpu := range gpus {
		key := func(count uint64) string { return strconv.QuoteToASCII(fmt.Sprint(gpu.Model, "/", count)) }
		var most uint64
		for _, offer := range gpu.Offers {
			if _, fits := bySettings(offer, spec); fits && offer.Mode == v1alpha2.ModeVF {
				fitting.Insert(key(offer.VFCount))
				most = max(most, offer.VFCount)
			}
		}
		best.Insert(key(most))
	}
	spare := sets.List(fitting.Difference(best))
	if len(spare) == 0 {
		return nil
	}
	return selectors(spareFrom() + strings.Join(spare, ", ") + spareTo)
}

// choosesVFCount reports whether a class may admit only offers that are otherwise spare.
func choosesVFCount(class *resourceapi.DeviceClass) bool {
	return slices.ContainsFunc(class.Spec.Selectors, func(selector resourceapi.DeviceSelector) bool {
		return selector.CEL != nil && strings.Contains(selector.CEL.Expression, names.AttrVFCount)
	})
}

func spareFrom() string {
	return fmt.Sprintf(`!(%s + "/" + string(%s) in [`, attribute(names.AttrPCIID), attribute(names.AttrVFCount))
}

const spareTo = "])"

func isNotSpare(expression string) bool {
	list, found := strings.CutPrefix(expression, isOurs+" && "+spareFrom())
	return found && strings.IndexByte(list, ']') == len(list)-len(spareTo)
}
