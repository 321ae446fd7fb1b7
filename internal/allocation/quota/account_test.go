package quota

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func noon() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

func quotaOf(hard, used Amounts) *v1alpha2.GpuQuota {
	return &v1alpha2.GpuQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: v1alpha2.GpuQuotaSpec{Hard: hard.stored()},
		Status: v1alpha2.GpuQuotaStatus{Used: used.stored(), Allocated: Amounts{}.stored()},
	}
}

func creation(name, uid string, millicores int64) Change {
	return Change{Claim: &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(uid)}}, Amounts: Amounts{Millicores: millicores}}
}

func book(t *testing.T, quota *v1alpha2.GpuQuota, changes ...Change) {
	t.Helper()
	for _, change := range changes {
		status, err := Admit(quota, change, noon())
		assert.NoError(t, err)
		quota.Status = status
	}
}

func TestRefusals(t *testing.T) {
	hard := Amounts{8 << 30, 1000, 2}
	for name, c := range map[string]struct {
		used, asked Amounts
		want        string
	}{
		"fills up exactly": {used: Amounts{4 << 30, 500, 1}, asked: Amounts{4 << 30, 500, 1}},
		"passes a resource that is over, if it asks for none": {used: Amounts{VFs: 3}, asked: Amounts{Millicores: 1}},
		"names each resource that lacks": {
			Amounts{6 << 30, 0, 2}, Amounts{2560 << 20, 1, 1},
			"exceeded GpuQuota team, requested: memory=2560Mi,vfs=1, used: memory=6Gi,vfs=2, limited: memory=8Gi,vfs=2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Admit(quotaOf(hard, c.used), Change{Claim: &resourceapi.ResourceClaim{}, Amounts: c.asked}, noon())
			if got := strings.TrimPrefix(fmt.Sprint(err), "<nil>"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestARetryIsChargedOnceAtItsLargest(t *testing.T) {
	quota := quotaOf(Amounts{Millicores: 1000}, Amounts{})
	book(t, quota, creation("a", "1", 600), creation("a", "2", 700), creation("a", "3", 100))
	if got := AmountsOf(quota.Status.Used)[Millicores]; got != 700 || len(quota.Status.Admitted) != 1 {
		t.Errorf("used %d in %d admissions, want 700 in 1", got, len(quota.Status.Admitted))
	}
}

// Both tries pass admission, and the first is the one that is stored.
func TestAStoredTryIsCountedThoughARetryTookItsPlace(t *testing.T) {
	quota := quotaOf(Amounts{Millicores: 1000}, Amounts{})
	book(t, quota, creation("a", "1", 600), creation("a", "2", 600))
	census := Census{used: Amounts{Millicores: 600}, versions: map[types.UID]string{"1": "5"}}
	status := census.Settle(quota.Status, func(types.UID) bool { return false }, noon().Add(AdmissionLifetime))
	if diff := cmp.Diff(Amounts{Millicores: 600}, AmountsOf(status.Used)); diff != "" {
		t.Error(diff)
	}
}

func TestAnAdmissionCountsUntilItsFateIsKnown(t *testing.T) {
	for name, c := range map[string]struct {
		census  Census
		deleted bool
		after   time.Duration
		used    int64
		open    int
	}{
		"under way":        {used: 600, open: 1},
		"stored":           {census: Census{used: Amounts{Millicores: 250}, versions: map[types.UID]string{"1": "5"}}, used: 250},
		"stored, and gone": {deleted: true},
		"never stored":     {after: AdmissionLifetime},
	} {
		t.Run(name, func(t *testing.T) {
			quota := quotaOf(Amounts{Millicores: 1000}, Amounts{})
			book(t, quota, creation("a", "1", 600))
			status := c.census.Settle(quota.Status, func(types.UID) bool { return c.deleted }, noon().Add(c.after))
			if used := AmountsOf(status.Used)[Millicores]; used != c.used || len(status.Admitted) != c.open || Frees(quota.Status, status) != (c.open == 0) {
				t.Errorf("used %d with %d open, want %d with %d", used, len(status.Admitted), c.used, c.open)
			}
		})
	}
}

func TestAnAllocationIsHeldAgainstOtherAllocationsOnly(t *testing.T) {
	quota := quotaOf(Amounts{Millicores: 1000}, Amounts{Millicores: 2000})
	first, second := creation("a", "1", 600), creation("b", "2", 600)
	for _, change := range []Change{first, second} {
		change.Claim.ResourceVersion, change.Claim.Status.Allocation = "7", &resourceapi.AllocationResult{}
	}
	book(t, quota, first)
	quota.Status = Census{versions: map[types.UID]string{"1": "7", "2": "7"}}.Settle(quota.Status, func(types.UID) bool { return false }, noon())
	if _, err := Admit(quota, second, noon()); err == nil {
		t.Error("both are admitted")
	}
}

func claimOfPod(name, pod, podClaim string) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{
		Name: name, Annotations: map[string]string{resourceapi.PodResourceClaimAnnotation: podClaim},
		OwnerReferences: []metav1.OwnerReference{{Kind: "Pod", UID: types.UID(pod), Controller: new(true)}},
	}}
}

func TestOnlyKubernetesRetriesUnderAnotherName(t *testing.T) {
	for byKubernetes, want := range map[bool]int64{true: 100, false: 200} {
		quota, amounts := quotaOf(Amounts{Millicores: 1000}, Amounts{}), Amounts{Millicores: 100}
		book(t, quota, Change{claimOfPod("a", "pod", "gpu"), amounts, byKubernetes}, Change{claimOfPod("b", "pod", "gpu"), amounts, byKubernetes})
		if got := AmountsOf(quota.Status.Used)[Millicores]; got != want {
			t.Errorf("by Kubernetes %t: used %d, want %d", byKubernetes, got, want)
		}
	}
}

// Each pod is named after its templates, and those after their millicores. There is room for 550.
func TestWhichPodsAreWoken(t *testing.T) {
	var templates []*resourceapi.ResourceClaimTemplate
	for _, millicores := range []string{"100", "300", "400", "900"} {
		templates = append(templates, &resourceapi.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: millicores}, Spec: resourceapi.ResourceClaimTemplateSpec{
			Spec: specOf(t, "{exactly: {deviceClassName: shared, capacity: {requests: {millicores: "+millicores+"}}}}"),
		}})
	}
	for name, c := range map[string]struct {
		oldestFirst, want []string
		woken             string
		claims            []*resourceapi.ResourceClaim
	}{
		"the oldest that fit together":     {oldestFirst: []string{"400", "900", "300", "100"}, want: []string{"400", "100"}},
		"last, one that was woken in vain": {oldestFirst: []string{"400", "300"}, woken: "400", want: []string{"300"}},
		"none with a missing template":     {oldestFirst: []string{"400+missing", "300"}, want: []string{"300"}},
		"one that has its first claim":     {oldestFirst: []string{"900+400"}, claims: []*resourceapi.ResourceClaim{claimOfPod("a", "900+400", "900")}, want: []string{"900+400"}},
		"none that has all of its claims":  {oldestFirst: []string{"400"}, claims: []*resourceapi.ResourceClaim{claimOfPod("a", "400", "400")}},
	} {
		t.Run(name, func(t *testing.T) {
			waiting := Waiting{Claims: c.claims, Templates: templates}
			for i, name := range c.oldestFirst {
				pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(noon().Add(time.Duration(i) * time.Minute))}}
				for template := range strings.SplitSeq(name, "+") {
					pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: template, ResourceClaimTemplateName: &template})
				}
				if name == c.woken {
					pod.Status.Conditions = []corev1.PodCondition{{Type: ConditionRoom, LastTransitionTime: metav1.NewTime(noon())}}
				}
				waiting.Pods = append(waiting.Pods, pod)
			}
			var got []string
			quotas := []v1alpha2.GpuQuota{*quotaOf(Amounts{Millicores: 1000}, Amounts{Millicores: 450})}
			for _, pod := range waiting.Fitting(t.Context(), quotas, newMarket(t, "flex-170", sriov.Exact).prices()) {
				got = append(got, pod.Name)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
