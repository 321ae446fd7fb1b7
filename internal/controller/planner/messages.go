package planner

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// whyEvicted tells a tenant none of another's names. The winner may be nil.
func whyEvicted(victim plan.Victim, winner *plan.Pod) string {
	if winner == nil {
		return "it is moved to free its GPU, and its replacement has another place"
	}
	other := "a pod"
	if victim.Namespace == winner.Namespace {
		other = "pod " + winner.Name
	}
	switch victim.Reason {
	case v1alpha2.VictimReclaimed:
		return "its namespace has more than it is guaranteed, and a pod that is within its own namespace's guarantee needs the room"
	case v1alpha2.VictimIdle:
		return fmt.Sprintf("it has left its GPU idle for longer than its GpuQuota's idleAfter, and %s waits for the room", other)
	case v1alpha2.VictimMoved:
		return fmt.Sprintf("it is moved so that %s can start, and its replacement has another place", other)
	default:
		return fmt.Sprintf("its priority is %d, and %s of priority %d needs its room", victim.Priority, other, winner.Priority)
	}
}

func whyPreempting(eviction plan.Eviction) string {
	var parts []string
	for _, kind := range []struct {
		reason v1alpha2.VictimReason
		pods   string
	}{
		{v1alpha2.VictimIdle, "that are idle"}, {v1alpha2.VictimReclaimed, "that have borrowed room"},
		{v1alpha2.VictimPreempted, fmt.Sprint("with a priority below ", eviction.For.Priority)}, {v1alpha2.VictimMoved, "that have another place"},
	} {
		if count := len(slices.DeleteFunc(slices.Clone(eviction.Victims), func(v plan.Victim) bool { return v.Reason != kind.reason })); count > 0 {
			parts = append(parts, fmt.Sprintf("%d of the pods %s", count, kind.pods))
		}
	}
	return fmt.Sprintf("No GPU or quota is free for it, so %s are evicted; node %s holds the room", strings.Join(parts, " and "), eviction.Node)
}

func whyIdle(pod plan.IdlePod) string {
	return fmt.Sprintf("It has left its GPU idle since %s, and its GpuQuota allows %s; until it uses the GPU again, it is evicted if another pod needs the room",
		pod.Since.UTC().Format(time.RFC3339), duration.HumanDuration(pod.Allowed))
}
