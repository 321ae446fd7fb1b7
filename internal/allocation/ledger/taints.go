package ledger

import (
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// WithReasons returns taints in which one writer's reasons are exactly those wanted, by GPU. All
// others' stay as they are. An entry goes with its last reason.
func WithReasons(taints map[string]v1alpha2.TaintedGpu, owns func(reason string) bool, wanted map[string][]string) map[string]v1alpha2.TaintedGpu {
	next := map[string]v1alpha2.TaintedGpu{}
	for gpu, entry := range taints {
		reasons := maps.Clone(entry.Reasons)
		maps.DeleteFunc(reasons, func(reason string, _ bool) bool { return owns(reason) })
		if len(reasons) > 0 || len(entry.Reasons) == 0 {
			next[gpu] = v1alpha2.TaintedGpu{Reasons: reasons}
		}
	}
	for gpu, reasons := range wanted {
		// An entry with no reasons is an admin's taint too, and must not go when ours do.
		if entry, listed := next[gpu]; len(reasons) == 0 || listed && len(entry.Reasons) == 0 {
			continue
		}
		if next[gpu].Reasons == nil {
			next[gpu] = v1alpha2.TaintedGpu{Reasons: map[string]bool{}}
		}
		for _, reason := range reasons {
			next[gpu].Reasons[reason] = true
		}
	}
	return next
}

// ReasonsOf returns the reasons for which any of some GPUs is tainted. An entry with none is a taint too.
func ReasonsOf(taints map[string]v1alpha2.TaintedGpu, gpus ...string) sets.Set[string] {
	reasons := sets.New[string]()
	for _, gpu := range gpus {
		entry, tainted := taints[gpu]
		reasons = reasons.Union(sets.KeySet(entry.Reasons))
		if tainted && gpu != "" && len(entry.Reasons) == 0 {
			reasons.Insert(names.ReasonUnspecified)
		}
	}
	return reasons
}

// WithReason returns taints in which a GPU has one reason more, or one less. An entry with no reason is
// an admin's taint, and gets the one that it stands for, so that it does not go with another.
func WithReason(taints map[string]v1alpha2.TaintedGpu, gpu, reason string, on bool) map[string]v1alpha2.TaintedGpu {
	next, reasons := maps.Collect(maps.All(taints)), maps.Collect(maps.All(taints[gpu].Reasons))
	if _, tainted := taints[gpu]; tainted && len(reasons) == 0 {
		reasons[names.ReasonUnspecified] = true
	}
	reasons[reason] = true
	if !on {
		delete(reasons, reason)
	}
	next[gpu] = (v1alpha2.TaintedGpu{Reasons: reasons})
	if len(reasons) == 0 {
		delete(next, gpu)
	}
	return next
}
