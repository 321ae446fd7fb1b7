//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestClaimParametersAreFollowed(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	newNode(t, "flex-170")
	p := u.addParams("gpus", "{count: 1, shareable: true}")
	wantCount := func(want int64) {
		t.Helper()
		template, err := u.template(p.ready())
		assert.NoError(t, err)
		assert.NoError(t, differs(want, template.Spec.Spec.Devices.Requests[0].Exactly.Count))
	}
	wantCount(1)
	awaitEvent(t, u.namespace, p.name, corev1.EventTypeNormal, v1alpha2.ReasonGenerated, "a whole GPU")
	assert.NoError(t, errorOf(u.claim(p.name)))

	p.edit("{count: 2, shareable: false}")
	wantCount(2)
	eventually(t, func() error { return gone(u.claim(p.name)) })

	remove(t, u.path("resourceclaimtemplates/"+p.name))
	eventually(t, func() error { return errorOf(u.template(p.name)) })

	p.edit("{count: 33}").notReady(v1alpha2.ReasonInvalid, "at most 32")

	p.edit("{count: 3, shareable: true}")
	wantCount(3)
	remove(t, p.path)
	eventually(t, func() error { return errors.Join(gone(u.template(p.name)), gone(u.claim(p.name))) })
}

func TestClassParametersAreFollowed(t *testing.T) {
	t.Parallel()
	name := uniqueName("class")
	user := newTenant(t).addParams("share", "{count: 1, millicores: 100, className: "+name+"}")
	user.notReady(v1alpha2.ReasonClassNotReady, "no DeviceClass "+name)

	class := addClassParams(t, name, "{shared: false}")
	user.notReady(v1alpha2.ReasonInvalid, "gives whole GPUs")

	mergePatch(t, classesPath+"/"+name, "{metadata: {labels: {team: ml}}}")
	class.edit("{shared: true}").ready()
	user.ready()
	generated, err := deviceClass(t, name)
	assert.NoError(t, err)
	assert.NoError(t, differs("ml", generated.Labels["team"]))

	mergePatch(t, classesPath+"/"+name, "{spec: {selectors: null}}")
	eventually(t, func() error {
		repaired, err := deviceClass(t, name)
		return errors.Join(err, differs(generated.Spec, repaired.Spec))
	})

	class.edit("{deviceSelector: [{type: gpu, name: 'flex['}]}").notReady(v1alpha2.ReasonInvalid, "deviceSelector[0].name")
	user.await(metav1.ConditionFalse, v1alpha2.ReasonClassNotReady, name)

	closed, err := deviceClass(t, name)
	assert.NoError(t, errors.Join(err, differs("false", closed.Spec.Selectors[0].CEL.Expression)))

	class.edit("{deviceSelector: null}").ready()
	reopened, err := deviceClass(t, name)
	assert.NoError(t, errors.Join(err, differs(generated.Spec, reopened.Spec), differs("ml", reopened.Labels["team"])))
	remove(t, class.path)
	eventually(t, func() error { return gone(deviceClass(t, name)) })
}

func TestTheLargestSelectorsAreAcceptedAndWork(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170,arc-pro-b60")
	// Grow 64 names, a byte at a time, for as long as the compiler takes them.
	spec := v1alpha2.GpuClassParametersSpec{DeviceSelector: slices.Repeat([]v1alpha2.DeviceSelector{{Type: "vf", Name: "x"}}, 64)}
	spec.DeviceSelector[63] = v1alpha2.DeviceSelector{Type: "gpu", Name: "*B60"}
	var largest []byte
	for i := 0; errorOf(compile.Class(spec)) == nil; i++ {
		largest, _ = json.Marshal(spec)
		spec.DeviceSelector[i%63].Name += "x"
	}
	assert.NoError(t, refusedWith("Kubernetes takes 10240", errorOf(compile.Class(spec))))

	class := addClassParams(t, uniqueName("class"), string(largest)).ready()
	claim := u.podFromTemplate(n, u.addParams("gpu", "{count: 1, className: "+class+"}").ready()).scheduled()
	assert.NoError(t, differs(map[string]int{"whole 0xe211 24480Mi 1000m": 1}, tally(n.reservation(t, claim))))
}

func TestAnEditWaitsForAShareableClaimInUse(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	p := u.addParams("common", "{count: 1, shareable: true}")
	first, second := u.podWithClaim(n, p.ready()), u.podWithClaim(n, p.name)
	before := first.scheduled()
	assert.NoError(t, differs(before.Status.Allocation, second.scheduled().Status.Allocation))

	p.edit("{millicores: 100}").notReady(v1alpha2.ReasonClaimInUse, "pods still use")
	during, err := u.claim(p.name)
	assert.NoError(t, err)
	assert.NoError(t, unless(during.UID == before.UID && during.DeletionTimestamp == nil, "the claim was deleted under its pods"))

	first.remove()
	second.remove()
	after := u.podWithClaim(n, p.ready()).scheduled()
	assert.NoError(t, differs(map[string]int{"shared 0x56c0 0Mi 100m": 1}, tally(n.reservation(t, after))))
}

func TestAClaimInUseThatAnotherReleaseCompiledStaysReady(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	p := u.addParams("common", "{count: 2, type: any, memory: 2048}")
	template, err := shared.Core.ResourceV1().ResourceClaimTemplates(u.namespace).Get(t.Context(), p.ready(), metav1.GetOptions{})
	assert.NoError(t, err)
	plain, err := json.Marshal(resourceapi.ResourceClaimSpec{Devices: compile.WithoutShortcuts(template.Spec.Spec.Devices)})
	assert.NoError(t, err)
	u.podWithClaim(n, u.addClaimWithSpec(p.name, string(plain))).scheduled()
	owners, err := json.Marshal(template.OwnerReferences)
	assert.NoError(t, err)
	mergePatch(t, u.path("resourceclaims")+"/"+p.name, "metadata: {ownerReferences: "+string(owners)+"}")

	p.edit("{count: 3, shareable: true}").notReady(v1alpha2.ReasonClaimInUse, "pods still use")
	p.edit("{count: 2}").ready()
}

func TestForeignObjectsAreLeftAlone(t *testing.T) {
	t.Parallel()
	spec := claimSpec("deviceClassName: other")
	for kind, foreignSpec := range map[string]string{"ResourceClaim": spec, "ResourceClaimTemplate": "{spec: " + spec + "}", "DeviceClass": "{}"} {
		t.Run(kind, func(t *testing.T) {
			u, name := newTenant(t), uniqueName("taken")
			path, invalid, valid := u.path(strings.ToLower(kind)+"s"), "{count: 33}", "{count: 1}"
			add := func() params { return u.addParams(name, "{count: 1, shareable: true}") }
			if kind == "DeviceClass" {
				path, invalid, valid = classesPath, "{deviceSelector: [{type: gpu, name: ''}]}", "{deviceSelector: null}"
				add = func() params { return addClassParams(t, name, "{shared: true}") }
			}
			before, err := post(shared.Clients, path, resourceObject(kind, name, foreignSpec)).DoRaw(t.Context())
			assert.NoError(t, err)

			p := add()
			p.notReady(v1alpha2.ReasonNameTaken, "a "+kind+" named "+name)
			if p.edit(invalid); kind == "DeviceClass" {
				p.notReady(v1alpha2.ReasonNameTaken, name)
			} else {
				p.notReady(v1alpha2.ReasonInvalid, "spec.count")
			}
			p.edit(valid).notReady(v1alpha2.ReasonNameTaken, name)
			after, err := shared.Core.Discovery().RESTClient().Get().AbsPath(path, name).SetHeader("Accept", "application/json").DoRaw(t.Context())
			assert.NoError(t, errors.Join(err, differs(string(before), string(after))))

			remove(t, path+"/"+name)
			p.ready()
		})
	}
}

func TestMonitorParametersWaitForTheNamespaceLabel(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	p := u.addParams("monitor", "{count: 1, className: gpu-monitor.intel.com}")
	p.notReady(v1alpha2.ReasonWriteFailed, "resource.kubernetes.io/admin-access")
	u.allowAdminAccess()
	assert.NoError(t, errorOf(u.claim(p.ready())))
}
