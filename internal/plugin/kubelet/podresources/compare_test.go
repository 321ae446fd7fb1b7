package podresources

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// pod has a container main with the given offers of claim ml/c.
func pod(name, driver string, offers ...string) *podresourcesapi.PodResources {
	claim := &podresourcesapi.DynamicResource{ClaimNamespace: "ml", ClaimName: "c"}
	for _, offer := range offers {
		claim.ClaimResources = append(claim.ClaimResources, &podresourcesapi.ClaimResource{DriverName: driver, DeviceName: offer})
	}
	return &podresourcesapi.PodResources{Namespace: "ml", Name: name, Containers: []*podresourcesapi.ContainerResources{
		{Name: "main", DynamicResources: []*podresourcesapi.DynamicResource{claim}},
	}}
}

func listing(pods ...*podresourcesapi.PodResources) *Listing { return new(listingOf(pods)) }

func used(users ...string) []v1alpha2.DeviceUse {
	return []v1alpha2.DeviceUse{{Offer: "a", Claim: "ml/c", State: v1alpha2.UseUsed, Users: users}}
}

func unknown(cause string, users ...string) []v1alpha2.DeviceUse {
	return []v1alpha2.DeviceUse{{Offer: "a", Claim: "ml/c", State: v1alpha2.UseUnknown, Users: users, Cause: cause}}
}

func TestCompare(t *testing.T) {
	prepared := []Claim{{Name: "ml/c", Devices: []v1alpha2.AllocatedGpu{{Offer: "a"}}, Pods: []string{"p"}}}
	for name, c := range map[string]struct {
		prepared []Claim
		kubelet  *Listing
		want     []v1alpha2.DeviceUse
	}{
		"two pods share a claim":          {prepared, listing(pod("q", names.Driver, "a"), pod("p", names.Driver, "a")), used("p/main", "q/main")},
		"only an init container has it":   {prepared, listing(pod("p", names.Driver)), used("p")},
		"its pod is gone":                 {prepared, listing(pod("other", names.Driver)), unknown(CauseNoPod)},
		"its pod has other devices":       {prepared, listing(pod("p", names.Driver, "b")), unknown(CauseNoPod)},
		"the plugin does not know of it":  {nil, listing(pod("p", names.Driver, "a")), unknown(CauseNotPrepared, "p/main")},
		"the kubelet is away":             {prepared, nil, unknown(CauseNoAnswer)},
		"a monitor holds nothing":         {[]Claim{{Name: "ml/c"}}, listing(pod("p", names.Driver, "monitor")), []v1alpha2.DeviceUse{}},
		"another driver's are not judged": {nil, listing(pod("p", "nic.example.com", "a")), []v1alpha2.DeviceUse{}},
	} {
		if diff := cmp.Diff(c.want, Compare(c.prepared, c.kubelet)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestOnlyALastingDisagreementIsNewsAndOnce(t *testing.T) {
	disagreements := Disagreements{After: time.Minute}
	for _, step := range []struct {
		second        int64
		uses          []v1alpha2.DeviceUse
		news, lasting int
	}{
		{0, unknown(CauseNoPod), 0, 0}, {59, used("p"), 0, 0}, {60, unknown(CauseNoPod), 0, 0}, {120, unknown(CauseNoPod), 1, 1},
		{180, unknown(CauseNoPod), 0, 1}, {181, unknown(CauseNoAnswer), 0, 0}, {300, unknown(CauseNoAnswer), 0, 0},
	} {
		if news, lasting := disagreements.Note(step.uses, time.Unix(step.second, 0)); len(news) != step.news || lasting != step.lasting {
			t.Errorf("at %d s, %d are news and %d last; want %d and %d", step.second, len(news), lasting, step.news, step.lasting)
		}
	}
}

func TestAMissingSocketIsAnError(t *testing.T) {
	if _, err := List(t.Context(), filepath.Join(t.TempDir(), "kubelet.sock")); err == nil {
		t.Error("got no error")
	}
}

func TestAdminAccessHasItsUsersToo(t *testing.T) {
	assert.Equal(t, used("p/main"), Compare([]Claim{{Name: "ml/c", AdminAccess: []string{"a"}}}, listing(pod("p", names.Driver, "a"))))
}

func TestNoTenantMakesTheUsesLarge(t *testing.T) {
	claim, long := Claim{Name: "ml/c"}, strings.Repeat("x", 250)
	var offers []string
	for i := range 256 {
		offers, claim.Devices = append(offers, fmt.Sprint(i)), append(claim.Devices, v1alpha2.AllocatedGpu{Offer: fmt.Sprint(i)})
	}
	crowded := pod(long, names.Driver, offers...)
	for i := range 219 {
		crowded.Containers = append(crowded.Containers, &podresourcesapi.ContainerResources{Name: fmt.Sprint(long[:60], i), DynamicResources: crowded.Containers[0].DynamicResources})
	}
	uses := Compare([]Claim{claim}, listing(crowded))
	encoded, err := json.Marshal(uses)
	assert.NoError(t, err)
	if use := uses[0]; len(encoded) > 128<<10 || len(use.Users) == 0 || len(use.Users)+int(use.MoreUsers) != 220 {
		t.Errorf("the uses take %d bytes, and the first has %d users and %d more", len(encoded), len(use.Users), use.MoreUsers)
	}
}

func TestEachPodIsListedBeforeASecondContainer(t *testing.T) {
	use := v1alpha2.DeviceUse{Users: []string{"p/a", "p/b", "p/c", "q/a"}}
	shorten(&use, len("p/a")*3)
	assert.Equal(t, v1alpha2.DeviceUse{Users: []string{"p/a", "p/b", "q/a"}, MoreUsers: 1}, use)
}
