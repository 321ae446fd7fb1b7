package offer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// The values of the health attribute, which are also those of a device's health in a pod's status.
const (
	Healthy   = "Healthy"
	Unhealthy = "Unhealthy"
	Unknown   = "Unknown"
)

// Health returns a GPU's health, and for an unhealthy one the reasons in words. Failing to make new VFs
// does not harm those that run.
func (v View) Health(gpu GPU) (health, message string) {
	var complaints []string
	for _, uid := range []string{gpu.UID, gpu.ParentUID} {
		for _, reason := range slices.Sorted(maps.Keys(v.Unhealthy[uid])) {
			if reason != names.ReasonVFsFailing {
				complaints = append(complaints, strings.TrimSuffix(reason+": "+v.Unhealthy[uid][reason], ": "))
			}
		}
	}
	switch {
	case len(complaints) > 0:
		return Unhealthy, strings.Join(complaints, "; ")
	case v.Unexamined.Has(gpu.UID):
		return Unknown, ""
	}
	return Healthy, ""
}

// taints covers every offer of a GPU, because a taint does not spread through counters.
func (v View) taints(l listing) []resourceapi.DeviceTaint {
	reasons := ledger.ReasonsOf(v.Taints, l.UID, l.ParentUID).Union(sets.KeySet(v.Unhealthy[l.UID])).Union(sets.KeySet(v.Unhealthy[l.ParentUID]))
	if l.offer.Retired {
		reasons.Insert(names.ReasonRetired)
	}
	if l.offer.Mode != v1alpha2.ModeVF {
		reasons.Delete(names.ReasonVFsFailing)
	}
	var taints []resourceapi.DeviceTaint
	for _, reason := range sets.List(reasons) {
		taints = append(taints, resourceapi.DeviceTaint{Key: names.TaintKey(reason), Effect: cmp.Or(v.Effects[reason], defaultEffect(reason))})
	}
	// If there are too many, the strongest stay.
	strength := []resourceapi.DeviceTaintEffect{resourceapi.DeviceTaintEffectNoExecute, resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNone}
	slices.SortStableFunc(taints, func(a, b resourceapi.DeviceTaint) int {
		return slices.Index(strength, a.Effect) - slices.Index(strength, b.Effect)
	})
	return taints[:min(len(taints), resourceapi.DeviceTaintsMaxLength)]
}

func deadReasons() []string {
	return []string{names.ReasonWedged, names.ReasonSurvivability, names.ReasonVanished}
}

// SparingEffects returns the effects under which no taint evicts.
func SparingEffects() map[string]resourceapi.DeviceTaintEffect {
	effects := map[string]resourceapi.DeviceTaintEffect{}
	for _, reason := range deadReasons() {
		effects[reason] = resourceapi.DeviceTaintEffectNoSchedule
	}
	return effects
}

// defaultEffect evicts only from a GPU that is dead.
func defaultEffect(reason string) resourceapi.DeviceTaintEffect {
	if slices.Contains(deadReasons(), reason) {
		return resourceapi.DeviceTaintEffectNoExecute
	}
	return resourceapi.DeviceTaintEffectNoSchedule
}

func hasEffect(taint resourceapi.DeviceTaint) bool {
	return taint.Effect != resourceapi.DeviceTaintEffectNone
}
