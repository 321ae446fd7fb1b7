package planner

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/fake"
)

func TestWriteQuotas(t *testing.T) {
	type status = v1alpha2.GpuQuotaStatus
	pods, allocations := []types.UID{"pod"}, []string{"allocation"}
	for name, c := range map[string]struct {
		// stored is the status of a quota whose own version is 100.
		stored, planned status
		refusal         error
		want            []status
		wantUnsaved     bool
	}{
		"no change, no write": {stored: status{AdmittedPods: pods, ClaimsVersion: "1"}, planned: status{AdmittedPods: pods}},
		"a pod leaves the versions": {
			stored: status{ClaimsVersion: "1", StatesVersion: "2"}, planned: status{AdmittedPods: pods},
			want: []status{{AdmittedPods: pods, ClaimsVersion: "1", StatesVersion: "2"}},
		},
		"an allocation takes those of the newest objects": {
			planned: status{AdmittedAllocations: allocations}, want: []status{{AdmittedAllocations: allocations, ClaimsVersion: "9", StatesVersion: "19"}},
		},
		"another leader has seen later claims": {stored: status{ClaimsVersion: "11"}, planned: status{AdmittedPods: pods}, wantUnsaved: true},
		"another leader has seen later states": {stored: status{StatesVersion: "21"}, planned: status{AdmittedPods: pods}, wantUnsaved: true},
		"another leader has seen the same": {
			stored: status{ClaimsVersion: "10", StatesVersion: "20"}, planned: status{AdmittedPods: pods},
			want: []status{{AdmittedPods: pods, ClaimsVersion: "10", StatesVersion: "20"}},
		},
		"versions from a backup hold nothing up": {
			stored: status{ClaimsVersion: "5000", StatesVersion: "5000"}, planned: status{AdmittedAllocations: allocations},
			want: []status{{AdmittedAllocations: allocations, ClaimsVersion: "9", StatesVersion: "19"}},
		},
		"what an earlier release admitted is dropped": {stored: status{Admitted: []v1alpha2.GpuAdmission{{Key: "old"}}}, want: []status{{}}},
		"a write fails": {planned: status{AdmittedPods: pods}, refusal: errors.New("no"), want: []status{{AdmittedPods: pods}}, wantUnsaved: true},
	} {
		t.Run(name, func(t *testing.T) {
			var got []status
			client := &fake.Clientset{}
			client.AddReactor("update", "gpuquotas", func(action clienttesting.Action) (bool, runtime.Object, error) {
				object := action.(clienttesting.UpdateAction).GetObject().(*v1alpha2.GpuQuota)
				// Without the version, two leaders could both admit into the same room.
				assert.Equal(t, "100", object.ResourceVersion)
				got = append(got, object.Status)
				return true, object, c.refusal
			})
			r := &Reconciler{
				Clock:   clock.RealClock{},
				Clients: kube.Clients{GPU: client}, writtenQuotas: map[types.UID]*v1alpha2.GpuQuota{},
				seen: versions{claims: "10", states: "20", newestClaim: "9", newestState: "19"},
			}
			object := &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "team", ResourceVersion: "100"}, Status: c.stored}
			unsaved, err := r.writeQuotas(t.Context(), []*v1alpha2.GpuQuota{object}, map[string]status{"ml": c.planned})
			assert.Equal(t, true, errors.Is(err, c.refusal))
			assert.Equal(t, c.want, got)
			assert.Equal(t, c.wantUnsaved, unsaved.Equal(sets.New("ml")))
		})
	}
}
