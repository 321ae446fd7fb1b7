package plan

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// eviction is a way to make room for a pod.
type eviction struct {
	// node is an index of the nodes.
	node    int
	victims []victim
	// devices is what the pod then gets.
	devices []device
	// avoided has the indexes of the GPUs that it has to be kept off for that.
	avoided []int
}

// compare is lower for the eviction with the lowest highest rank, then the fewest, then the youngest.
func (e *eviction) compare(other *eviction) int {
	highest := func(e *eviction) (highest rank) {
		for _, v := range e.victims {
			if compareRanks(v.rank, highest) > 0 {
				highest = v.rank
			}
		}
		return highest
	}
	oldest := func(e *eviction) int64 {
		created := int64(math.MaxInt64)
		for _, pod := range e.victims {
			created = min(created, pod.CreationTimestamp.Unix())
		}
		return created
	}
	return cmp.Or(compareRanks(highest(e), highest(other)), cmp.Compare(len(e.victims), len(other.victims)), cmp.Compare(oldest(other), oldest(e)))
}

func (e *eviction) pods() (pods []*Pod) {
	for _, v := range e.victims {
		pods = append(pods, v.Pod)
	}
	return pods
}

func (e *eviction) includes(uid types.UID) bool {
	return slices.ContainsFunc(e.victims, func(v victim) bool { return v.UID == uid })
}

func (e *eviction) has(reason v1alpha2.VictimReason) bool {
	return slices.ContainsFunc(e.victims, func(v victim) bool { return v.Reason == reason })
}
