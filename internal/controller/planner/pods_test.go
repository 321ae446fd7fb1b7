package planner

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestPodsThatCannotBeWrittenHoldUpNoOtherAndTakeTurns(t *testing.T) {
	for _, node := range []string{"", "a"} {
		const refused = 2 * maxUnplaced
		var changes []podChange
		failed := map[types.UID]time.Time{}
		for i := range refused + 1 {
			pod := plan.NewPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i))}})
			changes = append(changes, podChange{Decision: plan.Decision{Pod: pod, Node: node}})
			failed[pod.UID] = time.Unix(int64(refused-i), 0)
		}
		delete(failed, changes[refused].Pod.UID)
		byNode, rest := arrange(changes, failed)
		tried := sets.New[types.UID]()
		for _, change := range slices.Concat(append(byNode, rest)...) {
			tried.Insert(change.Pod.UID)
		}
		// The last is new, and those before it have waited longest.
		want := sets.New[types.UID]()
		for _, change := range changes[refused-writers:] {
			want.Insert(change.Pod.UID)
		}
		assert.Equal(t, want, tried)
	}
}
