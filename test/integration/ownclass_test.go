//go:build integration

package integration

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const isB60 = `device.driver == "gpu.intel.com" && device.attributes["gpu.intel.com"].pciId == "0xe211"`

// awaitOwnClass waits until the API server adds a selector to the claims on a class.
func (u tenant) awaitOwnClass(class string) {
	u.t.Helper()
	eventually(u.t, func() error {
		body, err := post(shared.Clients, u.path("resourceclaims"), resourceObject("ResourceClaim", "try", claimSpec("deviceClassName: "+class))).
			Param("dryRun", metav1.DryRunAll).DoRaw(u.t.Context())
		return errors.Join(err, contains(string(body), "defaultMode"))
	})
}

func TestAClassWithoutAModeGivesWholeGPUs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ class, spec string }{
		"by its ID":         {isB60, claimSpec("deviceClassName: CLASS")},
		"by the driver":     {`device.driver == "gpu.intel.com"`, claimSpec("deviceClassName: CLASS")},
		"by Intel's type":   {`device.driver == "gpu.intel.com" && device.attributes["gpu.intel.com"].type == "gpu"`, claimSpec("deviceClassName: CLASS")},
		"all of them":       {isB60, claimSpec("deviceClassName: CLASS, allocationMode: All")},
		"in an alternative": {isB60, "{devices: {requests: [{name: gpu, firstAvailable: [{name: big, deviceClassName: CLASS, " + on(flex0) + "}]}]}}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, n, class := newTenant(t), newNode(t, "arc-pro-b60"), addClass(t, c.class, "")
			u.awaitOwnClass(class)
			neighbour := u.podWithClaim(n, u.addClaim("share", "deviceClassName: "+names.ClassShared))
			neighbour.scheduled()
			for _, mode := range []string{"--server-side=true", "--server-side=true", "--server-side=false"} {
				assert.NoError(t, errorOf(shared.run(t.Context(), resourceObject("ResourceClaim", "llm", strings.Replace(c.spec, "CLASS", class, 1)), "kubectl", "apply", mode, "-n", u.namespace, "-f", "-")))
			}
			llm := u.podWithClaim(n, "llm").pending()
			neighbour.remove()
			assert.NoError(t, differs(map[string]int{"whole 0xe211 24480Mi 1000m": 1}, tally(n.reservation(t, llm.scheduled()))))
			u.podWithClaim(n, u.addClaim("second", "deviceClassName: "+class)).pending()
			u.podWithClaim(n, u.addClaim("sized", "deviceClassName: "+class+", capacity: {requests: {memory: 1Gi}}")).pending()
		})
	}
}

func TestAClassWithoutAModeGivesWhatAClaimNames(t *testing.T) {
	t.Parallel()
	u, n, class := newTenant(t), newNode(t, "arc-pro-b60:2"), addClass(t, isB60, "")
	u.awaitOwnClass(class)
	get := func(p pod) v1alpha2.Mode { return n.reservation(t, p.scheduled())[0].Mode }
	byHand := func(fields string) pod {
		return u.podWithClaim(n, u.addClaim(uniqueName("c"), "deviceClassName: "+class+", "+fields))
	}
	selecting := func(test string) pod {
		return byHand(`selectors: [{cel: {expression: 'device.attributes["gpu.intel.com"].` + test + `'}}]`)
	}
	assert.NoError(t, errors.Join(
		differs(v1alpha2.ModeShared, get(selecting(`mode == "shared"`))),
		differs(v1alpha2.ModeVF, get(selecting(`type == "vf"`))),
		differs(v1alpha2.ModeShared, get(byHand("capacity: {requests: {millicores: 100}}"))),
		differs(v1alpha2.ModeShared, get(u.podFromTemplate(n, u.addParams("share", "{millicores: 100, className: "+class+"}").ready()))),
	))
}

func TestAnExtendedResourceOfAClassWithoutAModeWaitsForAWholeGPU(t *testing.T) {
	t.Parallel()
	u, n, class := newTenant(t), newNode(t, "arc-pro-b60"), addClass(t, isB60, "")
	u.awaitOwnClass(class)
	neighbour := u.podWithClaim(n, u.addClaim("share", "deviceClassName: "+names.ClassShared))
	neighbour.scheduled()
	llm := u.podAsking(n, resourceapi.ResourceDeviceClassPrefix+class+": 1")
	awaitEvent(t, u.namespace, llm.name, corev1.EventTypeWarning, "FailedScheduling", "selects no mode, so the claim waits for a whole GPU")
	neighbour.remove()
	claim, err := u.claim(llm.await(isBoundTo(n)).Status.ExtendedResourceClaimStatus.ResourceClaimName)
	assert.NoError(t, errors.Join(err, differs(v1alpha2.ModeWhole, n.reservation(t, claim)[0].Mode)))
}

func TestAnExtendedResourceOfAClassWithoutAModeFindsTheFreeNode(t *testing.T) {
	t.Parallel()
	u, busy, idle := newTenant(t), newNode(t, "arc-pro-b60"), newNode(t, "arc-pro-b60")
	resource := "example.com/" + uniqueName("card")
	class := addClass(t, isB60, "extendedResourceName: "+resource)
	mergePatch(t, classesPath+"/"+class, "{metadata: {labels: {edited: once}}}")
	stored, err := shared.Core.ResourceV1().DeviceClasses().Get(t.Context(), class, metav1.GetOptions{})
	assert.NoError(t, errors.Join(err, differs(2, len(stored.Spec.Selectors))))
	u.podWithClaim(busy, u.addClaim("share", "deviceClassName: "+names.ClassShared)).scheduled()

	among := func(nodes string) string {
		return "{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + nodes + "]}]}"
	}
	assert.NoError(t, post(shared.Clients, u.podsPath(), "{metadata: {name: llm}, spec: {containers: [{name: main, image: none, resources: {limits: {"+resource+": 1}}}], "+
		"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+among(busy.name+", "+idle.name)+"]}, "+
		"preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: "+among(busy.name)+"}]}}}}").Do(t.Context()).Error())
	pod{u, "llm"}.await(isBoundTo(idle))
}
