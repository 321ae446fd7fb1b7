package compile

import (
	"fmt"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/glob"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// isOurs goes first in every selector: another driver's device lacks our attributes, and reading a
// missing one aborts scheduling.
const isOurs = `device.driver == "` + names.Driver + `"`

func attribute(name string) string {
	return `device.attributes["` + names.Driver + `"].` + name
}

// admits returns the condition for offers of a mode. A VF that someone else made counts as a VF,
// although it is offered whole.
func admits(mode v1alpha2.Mode) string {
	if mode == v1alpha2.ModeVF {
		return fmt.Sprintf("(%s == %q && %s in [%q, %q])", attribute(names.AttrType), api.VfDeviceType, attribute(names.AttrMode), v1alpha2.ModeVF, v1alpha2.ModeWhole)
	}
	return fmt.Sprintf("%s == %q", attribute(names.AttrMode), mode)
}

// memoryIs compares an offer's memory capacity with an amount.
func memoryIs(operator string, mib uint64) string {
	return fmt.Sprintf(`device.capacity[%q].%s.compareTo(quantity("%dMi")) %s 0`, names.Driver, names.Memory, mib, operator)
}

// modelIn takes PCI device IDs.
func modelIn(ids []string) string {
	quoted := make([]string, len(ids))
	for i, id := range ids {
		quoted[i] = strconv.QuoteToASCII(id)
	}
	return fmt.Sprintf("%s in [%s]", attribute(names.AttrPCIID), strings.Join(quoted, ", "))
}

func anyOf(conditions []string) string {
	if len(conditions) == 1 {
		return conditions[0]
	}
	return "(" + strings.Join(conditions, " || ") + ")"
}

func selectors(conditions ...string) []resourceapi.DeviceSelector {
	if len(conditions) == 0 {
		return nil
	}
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: isOurs + " && " + strings.Join(conditions, " && ")}}}
}

// namedLike returns the condition that one of a GPU's names matches one of the patterns. They reach
// CEL only inside a quoted string, whose escapes are the same in Go and in CEL.
func namedLike(patterns []string) string {
	literal := strconv.QuoteToASCII(glob.Regexp(patterns))
	var conditions []string
	for _, name := range []string{names.AttrModel, names.AttrProduct, names.AttrPCIID, names.AttrUID, names.AttrParentUID} {
		conditions = append(conditions, attribute(name)+".matches("+literal+")")
	}
	return anyOf(conditions)
}
