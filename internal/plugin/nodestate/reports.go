package nodestate

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Reports takes what other parts have to say in the GpuAllocationState, and keeps it for the Writer.
type Reports struct {
	// Warn raises a warning on the Node.
	Warn func(reason, message string)

	value async.Value[reports]
}

type reports struct {
	// uses is nil until the kubelet has been asked.
	uses          []v1alpha2.DeviceUse
	retiredOffers map[string]string
	overusingPods map[string]v1alpha2.OverusingPod
	idlePods      map[string]metav1.Time
	// faults has the causes by the type of their condition.
	faults map[string]string
}

// SetDeviceUses sets spec.deviceUses.
func (r *Reports) SetDeviceUses(uses []v1alpha2.DeviceUse) {
	r.value.Update(func(r *reports) { r.uses = uses })
}

// SetRetiredOffers sets spec.retiredOffers.
func (r *Reports) SetRetiredOffers(offers map[string]string) {
	if !maps.Equal(r.value.Get().retiredOffers, offers) {
		r.value.Update(func(r *reports) { r.retiredOffers = offers })
	}
}

// SetOverusingPods sets spec.overusingPods, which the controller evicts.
func (r *Reports) SetOverusingPods(pods map[string]v1alpha2.OverusingPod) {
	if !maps.Equal(r.value.Get().overusingPods, pods) {
		r.value.Update(func(r *reports) { r.overusingPods = pods })
	}
}

// SetIdlePods sets spec.idlePods, which the planner may take room from.
func (r *Reports) SetIdlePods(pods map[string]metav1.Time) {
	if !maps.Equal(r.value.Get().idlePods, pods) {
		r.value.Update(func(r *reports) { r.idlePods = pods })
	}
}

// SetFault shows a fault of the installation as a condition and as an Event. An empty cause ends it.
func (r *Reports) SetFault(condition, cause string) {
	if r.value.Get().faults[condition] == cause {
		return
	}
	r.value.Update(func(r *reports) {
		r.faults = maps.Collect(maps.All(r.faults))
		r.faults[condition] = cause
		maps.DeleteFunc(r.faults, func(_, cause string) bool { return cause == "" })
	})
	if cause != "" {
		r.Warn(condition, withFix(condition, cause))
	}
}

func withFix(condition, cause string) string { return cause + "; " + names.FixFor(condition) }
