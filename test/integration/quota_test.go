//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller"
	"github.com/intelgpudra/intel-gpu-dra/internal/kubectlgpu/diagnose"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// A claim's price follows from every node's offers, so none of these tests is parallel.

const (
	quotaWebhook = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/" + names.Quota
	quotaSecret  = "/api/v1/namespaces/" + driverNamespace + "/secrets/" + names.Quota
	tenthShare   = "deviceClassName: gpu-shared.intel.com, capacity: {requests: {memory: 1Gi, millicores: 100}}"
	tooMany      = wholeGPU + ", count: 32"
)

func (u tenant) quotaPath(name string) string {
	return gpuAPI + "/namespaces/" + u.namespace + "/gpuquotas/" + name
}

// addQuota returns once the quota is enforced.
func (u tenant) addQuota(name, hard string) {
	u.t.Helper()
	assert.NoError(u.t, post(shared.Clients, u.quotaPath(""), gpuObject("GpuQuota", name, "spec: {hard: {"+hard+"}}")).Do(u.t.Context()).Error())
	u.t.Cleanup(func() {
		_ = shared.GPU.GpuV1alpha2().GpuQuotas(u.namespace).Delete(context.WithoutCancel(u.t.Context()), name, metav1.DeleteOptions{})
	})
	eventually(u.t, func() error {
		return errors.Join(unless(quota.IsCounted(u.quota(name)), "it has no status"), refusedWith(quota.Exceeded, u.tryClaim(claimSpec(tooMany))))
	})
}

func (u tenant) quota(name string) *v1alpha2.GpuQuota {
	u.t.Helper()
	object, err := shared.GPU.GpuV1alpha2().GpuQuotas(u.namespace).Get(u.t.Context(), name, metav1.GetOptions{})
	assert.NoError(u.t, err)
	return object
}

func (u tenant) awaitUse(memoryMiB, millicores, vfs int64) {
	u.t.Helper()
	eventually(u.t, func() error {
		status := u.quota("team").Status
		return errors.Join(differs(quota.Amounts{memoryMiB << 20, millicores, vfs}, quota.AmountsOf(status.Used)), differs(0, len(status.Admitted)))
	})
}

func (p pod) awaitQuotaRefusal(reason, figures string) {
	p.t.Helper()
	awaitEvent(p.t, p.namespace, p.name, corev1.EventTypeWarning, reason, quota.Exceeded+"team, "+figures)
	eventually(p.t, func() error {
		out, err := kubectlGPU(p.t, "why", "-n", p.namespace, p.name, "-o", "wide")
		return errors.Join(err, contains(out, "["+string(diagnose.CodeQuota)+"]"), contains(out, "GpuQuota team, "+figures))
	})
}

func TestQuotaHoldsForEveryWayOfAsking(t *testing.T) {
	n, resource := newNode(t, "flex-170:2"), "example.com/"+uniqueName("gpu")
	own := addClass(t, isWhole, "extendedResourceName: "+resource)
	t.Cleanup(func() {
		assert.NoError(t, shared.Core.ResourceV1().DeviceClasses().Delete(context.WithoutCancel(t.Context()), own, metav1.DeleteOptions{}))
	})
	template := func(exactly string) func(tenant) pod {
		return func(u tenant) pod {
			assert.NoError(u.t, post(shared.Clients, u.path("resourceclaimtemplates"), resourceObject("ResourceClaimTemplate", "t", "{spec: "+claimSpec(exactly)+"}")).Do(u.t.Context()).Error())
			return u.podFromTemplate(n, "t")
		}
	}
	const unmade = "FailedResourceClaimCreation"
	for name, c := range map[string]struct {
		ask    func(tenant) pod
		reason string
	}{
		"parameters":        {func(u tenant) pod { return u.podFromTemplate(n, u.addParams("p", "{count: 1}").ready()) }, unmade},
		"shared parameters": {func(u tenant) pod { return u.podWithClaim(n, u.addParams("p", "{count: 1, shareable: true}").name) }, unmade},
		"a template":        {template(wholeGPU), unmade},
		"an admin's class":  {template("deviceClassName: " + own), unmade},
		"an extended resource": {func(u tenant) pod {
			assert.NoError(u.t, post(shared.Clients, u.podsPath(), podWithResource("extended", resource+": 1")).Do(u.t.Context()).Error())
			return pod{u, "extended"}
		}, "FailedScheduling"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newTenant(t)
			u.addQuota("team", "millicores: 1000")
			u.addClaim("holder", tenthShare)
			waiting := c.ask(u)
			waiting.awaitQuotaRefusal(c.reason, "requested: millicores=1000, used: millicores=100, limited: millicores=1000")

			remove(t, u.path("resourceclaims/holder"))
			waiting.await(func(object *corev1.Pod) error { return differs(n.name, object.Spec.NodeName) })
			u.awaitUse(int64(n.state(t).Spec.AllocatableDevices[flex0].Memory), 1000, 0)
		})
		n.awaitIdle(t)
	}
}

func TestAChargeIsCorrectedAtAllocationAndEndsWithTheClaim(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170")
	u.allowAdminAccess()
	u.addQuota("team", "memory: 16Gi, vfs: 1")
	u.addQuota("time", "millicores: 1000")
	u.addClaim("monitor", "deviceClassName: gpu-monitor.intel.com, adminAccess: true")
	u.addParams("either", "{count: 1, type: any, memory: 2048, shareable: true}").ready()
	u.awaitUse(int64(n.state(t).Spec.AllocatableDevices[flex0].Memory), 1000, 1)
	assert.NoError(t, refusedWith(quota.Exceeded+"time", u.tryClaim(claimSpec(tenthShare))))

	p := u.podWithClaim(n, "either")
	vf := n.reservation(t, p.scheduled())[0]
	u.awaitUse(int64(vf.Memory), int64(vf.Millicores), 1)
	eventually(t, func() error { return u.tryClaim(claimSpec(tenthShare)) })
	assert.NoError(t, refusedWith("requested: vfs=1, used: vfs=1, limited: vfs=1", u.tryClaim(claimSpec(anyVF+", capacity: {requests: {memory: 1Gi}}"))))

	memory := quota.Memory.Format(int64(vf.Memory) << 20)
	out, err := kubectlGPU(t, "quota", "-n", u.namespace)
	assert.NoError(t, errors.Join(err, contains(words(out), "team memory "+memory+" 16Gi "), contains(words(out), "team vfs 1 1 0 "), contains(words(out), "time vfs 1 - -")))
	out, err = shared.run(t.Context(), "", "kubectl", "get", "gpuquota", "team", "-n", u.namespace)
	assert.NoError(t, errors.Join(err, contains(words(out), fmt.Sprintf("team %s 16Gi %d 1 1 ", memory, vf.Millicores))))

	p.remove()
	remove(t, gpuAPI+"/namespaces/"+u.namespace+"/gpuclaimparameters/either")
	u.awaitUse(0, 0, 0)
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestAClaimThatWasFreeCannotBeAllocatedOverTheQuota(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170")
	u.addQuota("team", "millicores: 500")
	class := uniqueName("later")
	p := u.podWithClaim(n, u.addClaim("early", "deviceClassName: "+class))
	assert.NoError(t, post(shared.Clients, classesPath, resourceObject("DeviceClass", class, "{selectors: [{cel: {expression: '"+isWhole+"'}}]}")).Do(t.Context()).Error())
	p.awaitQuotaRefusal("FailedScheduling", "requested: millicores=1000, used: millicores=0, limited: millicores=500")

	mergePatch(t, u.quotaPath("team"), "{spec: {hard: {millicores: 1000}}}")
	p.scheduled()
}

// A first claim that is refused for another reason keeps Kubernetes' own retries from making the second.
func TestAWaitingPodIsWokenOnceThereIsRoom(t *testing.T) {
	u, class := newTenant(t), addClass(t, `device.driver == "nic.example.com"`, "")
	newNode(t, "flex-170")
	u.addQuota("team", "millicores: 299")
	assert.NoError(t, post(shared.Clients, u.path("resourceclaimtemplates"), resourceObject("ResourceClaimTemplate", "barred", "{spec: "+claimSpec("deviceClassName: "+class)+"}")).Do(t.Context()).Error())
	keepClassTo(t, class, "others")
	u.awaitVerdict(class, keptOut)
	for _, millicores := range []string{"300", "299"} {
		template := u.addParams("share-"+millicores, "{count: 1, millicores: "+millicores+"}").ready()
		assert.NoError(t, post(shared.Clients, u.podsPath(), `{metadata: {name: `+template+`}, spec: {containers: [{name: main, image: none}],
			resourceClaims: [{name: a, resourceClaimTemplateName: barred}, {name: b, resourceClaimTemplateName: `+template+`}]}}`).Do(t.Context()).Error())
	}
	woken := func(object *corev1.Pod) error {
		return contains(fmt.Sprint(object.Status.Conditions), quota.ConditionRoom)
	}
	mergePatch(t, u.quotaPath("team"), "{spec: {hard: {vfs: 1}}}")
	pod{u, "share-299"}.await(woken)
	assert.NoError(t, unless(woken(pod{u, "share-300"}.object()) != nil, "a pod that does not fit was woken"))
	mergePatch(t, u.quotaPath("team"), "{spec: {hard: {millicores: 300}}}")
	pod{u, "share-300"}.await(woken)
}

func TestABurstAgainstTwoReplicasNeverGoesOver(t *testing.T) {
	u := newTenant(t)
	newNode(t, "flex-170")
	var listener *replicaListener
	standby := startControllerOn(newLine(), "standby", steadyLease, func(config *controller.Config) { listener = config.Webhook.Listener.(*replicaListener) })
	t.Cleanup(func() { assert.NoError(t, standby.stop()) })
	eventually(t, standby.Ready)
	u.addQuota("team", "millicores: 3750")

	const claims, room = 100, 37
	results := make([]error, claims)
	var group sync.WaitGroup
	for i := range claims {
		group.Go(func() {
			results[i] = post(shared.Clients, u.path("resourceclaims"), resourceObject("ResourceClaim", fmt.Sprint("c", i), claimSpec(tenthShare))).Do(t.Context()).Error()
		})
	}
	group.Wait()
	for _, err := range results {
		if err != nil {
			assert.NoError(t, refusedWith("requested: millicores=100, used: millicores=3700, limited: millicores=3750", err))
		}
	}
	stored, err := shared.Core.ResourceV1().ResourceClaims(u.namespace).List(t.Context(), metav1.ListOptions{})
	assert.NoError(t, errors.Join(err, differs(room, len(stored.Items)), unless(listener.accepted.Load() > 1, "the standby took no part")))
	u.awaitUse(room*1024, room*100, 0)
}

func TestOnlyNamespacesWithAQuotaNeedTheController(t *testing.T) {
	limited, free := newTenant(t), newTenant(t)
	newNode(t, "flex-170")
	limited.addQuota("team", "millicores: 1000")
	withoutLeader(t)
	free.addClaim("claim", wholeGPU)
	assert.NoError(t, refusedWith("failed calling webhook", limited.tryClaim(claimSpec(tenthShare))))

	takeOver(t, newLine())
	remove(t, limited.quotaPath("team"))
	eventually(t, func() error { return limited.tryClaim(claimSpec(tooMany)) })
}

func TestTheWebhookMendsItselfAndOutlivesAnUpgrade(t *testing.T) {
	u := newTenant(t)
	newNode(t, "flex-170")
	u.addQuota("team", "millicores: 1000")
	secret := func() map[string][]byte {
		object, err := shared.Core.CoreV1().Secrets(driverNamespace).Get(t.Context(), names.Quota, metav1.GetOptions{})
		assert.NoError(t, err)
		return object.Data
	}
	enforced := func() error {
		return errors.Join(u.tryClaim(claimSpec(wholeGPU)), refusedWith(quota.Exceeded, u.tryClaim(claimSpec(tooMany))))
	}
	before := secret()
	assert.NoError(t, errorOf(shared.run(t.Context(), "", "helm", "upgrade", "dra", chartDir, "--namespace", driverNamespace, "--reuse-values", "--no-hooks")))
	assert.NoError(t, errors.Join(differs(before, secret()), enforced()))

	for name := range before {
		mergePatch(t, quotaSecret, fmt.Sprintf("{stringData: {%q: damaged}}", name))
	}
	mergePatch(t, quotaWebhook, "{webhooks: null}")
	eventually(t, func() error {
		for _, data := range secret() {
			if string(data) == "damaged" {
				return errors.New("the damaged certificate is still there")
			}
		}
		return enforced()
	})
}

func TestTheControllersRightsForQuotasAreNarrow(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170")
	u.addQuota("team", "millicores: 1000")
	bound, waiting := u.podWithClaim(n, u.addClaim("claim", wholeGPU)), u.podWithClaim(n, "missing")
	bound.scheduled()
	try := func(path, patch string) error {
		return patchRequest(t, shared.asController(), path, patch).Param("dryRun", metav1.DryRunAll).Do(t.Context()).Error()
	}
	const condition, refusal = "{status: {conditions: [{type: example.com/a, status: 'True'}]}}", "only the status of a pod that is not scheduled"
	assert.NoError(t, errors.Join(
		try(waiting.path()+"/status", condition),
		refusedWith(refusal, try(bound.path()+"/status", condition)),
		refusedWith(refusal, try(waiting.path()+"/status", "{status: {phase: Failed}}")),
		refusedWith(refusal, try(waiting.path()+"/status", "{metadata: {labels: {a: b}}}")),
		refusedWith("forbidden", try(u.quotaPath("team"), "{spec: {hard: {vfs: 1}}}")),
	))
	configurations := shared.asController().Core.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configuration, err := shared.Core.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), names.Quota, metav1.GetOptions{})
	assert.NoError(t, err)
	configuration.Webhooks[0].Rules[0].APIGroups, configuration.Webhooks[0].Rules[0].Resources = []string{""}, []string{"secrets"}
	assert.NoError(t, refusedWith("only ResourceClaims", errorOf(configurations.Update(t.Context(), configuration, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}))))
}

func TestTenantsCanReadTheirQuotaButNotChangeIt(t *testing.T) {
	u := newTenant(t)
	newNode(t, "flex-170")
	u.addQuota("team", "millicores: 1000")
	assert.NoError(t, errorOf(shared.run(t.Context(), "", "kubectl", "create", "rolebinding", "admin", "--clusterrole=admin", "--user=tenant", "-n", u.namespace)))
	eventually(t, func() error { return errorOf(kubectlGPU(t, "quota", "-n", u.namespace, "--as", "tenant")) })
	for _, path := range []string{u.quotaPath("team"), u.quotaPath("team/status")} {
		assert.NoError(t, refusedWith("forbidden", patchRequest(t, shared.as("tenant", nil), path, "{}").Do(t.Context()).Error()))
	}
}
