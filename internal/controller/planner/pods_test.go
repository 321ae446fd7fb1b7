package planner

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestPodsThatCannotBeWrittenHoldUpNoOtherAndTakeTurns(t *testing.T) {
	var unplaced []podChange
	failed := map[types.UID]time.Time{}
	for i := range 2*maxUnplaced + 1 {
		pod := plan.NewPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i))}})
		unplaced = append(unplaced, podChange{Decision: plan.Decision{Pod: pod}})
	}
	// The pods that a pass tries all fail.
	pass := func() (first types.UID, count int) {
		tried := due(unplaced, failed)
		for _, change := range tried {
			failed[change.Pod.UID] = time.Unix(int64(len(failed)+1), 0)
		}
		return tried[0].Pod.UID, len(tried)
	}
	for _, want := range [][2]int{{0, maxUnplaced}, {maxUnplaced, maxUnplaced}, {2 * maxUnplaced, 1 + writers}, {writers, writers}} {
		first, count := pass()
		assert.Equal(t, types.UID(fmt.Sprint(want[0])), first)
		assert.Equal(t, want[1], count)
	}
}
