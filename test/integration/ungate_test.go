//go:build integration

package integration

import (
	"errors"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/installation"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

func TestThePluginsLiftTheGatesOfAControllerThatIsDown(t *testing.T) {
	withoutLeader(t)
	const turn = "intel-gpu-dra-gate"
	u, leases := newTenant(t), shared.asPlugin("a").Core.CoordinationV1().Leases(driverNamespace)
	// More than one page of them.
	for range 100 {
		u.addGatedPod()
	}
	awaitLifted := func() {
		t.Helper()
		last := pod{u, u.addGatedPod(kueuesGate).Name}
		last.await(func(object *corev1.Pod) error { return differs([]string{kueuesGate}, gatesOf(object)) })
		eventually(t, func() error {
			list, err := shared.Core.CoreV1().Pods(u.namespace).List(t.Context(), metav1.ListOptions{})
			for _, object := range list.Items {
				err = errors.Join(err, unless(!kube.IsGated(&object), "%s is gated", object.Name))
			}
			return err
		})
	}
	nodes := map[string]*node{}
	for range 2 {
		n := newNode(t, "flex-170", func(config *plugin.Config) { config.LiftGatesAfter = 2 * time.Second })
		nodes[n.name] = n
	}
	awaitLifted()
	lease, err := leases.Get(t.Context(), turn, metav1.GetOptions{})
	assert.NoError(t, err)
	assert.NoError(t, nodes[*lease.Spec.HolderIdentity].plugin.kill())
	awaitLifted()

	try := func(meta metav1.ObjectMeta) error {
		return errorOf(leases.Update(t.Context(), &coordinationv1.Lease{ObjectMeta: meta}, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}))
	}
	assert.NoError(t, errors.Join(
		refusedWith("forbidden", try(metav1.ObjectMeta{Name: names.Controller})),
		// A plugin that has found the Lease missing cannot overwrite the one that was made meanwhile.
		refusedWith("is invalid", try(metav1.ObjectMeta{Name: turn})),
		refusedWith("finalizers", retry.RetryOnConflict(retry.DefaultRetry, func() error {
			current, err := leases.Get(t.Context(), turn, metav1.GetOptions{})
			assert.NoError(t, err)
			current.Finalizers = []string{"example.com/hold"}
			return try(current.ObjectMeta)
		})),
	))
}

// The test does the work of the hook's pod, with that pod's rights.
func TestAnUninstallLiftsEveryGate(t *testing.T) {
	t.Parallel()
	c, err := startCluster(t.Context(), controlplane.Options{})
	assert.NoError(t, err)
	defer c.Stop()
	// In the controller's place.
	assert.NoError(t, post(c.Clients, gpuAPI+"/namespaces/"+driverNamespace+"/gpugates", gpuObject("GpuGate", "planner", "spec: {resources: [intel.com/gpu]}")).Do(t.Context()).Error())
	pods := c.Core.CoreV1().Pods("default")
	addPod := func() error {
		var object corev1.Pod
		assert.NoError(t, yaml.Unmarshal([]byte(podWith("", withLimit("intel.com/gpu: 1"))), &object))
		created, err := pods.Create(t.Context(), &object, metav1.CreateOptions{})
		return errors.Join(err, differs([]string{names.PlannerGate}, gatesOf(created)))
	}
	eventually(t, addPod)

	uninstalled := make(chan error, 1)
	go func() {
		uninstalled <- errorOf(c.run(t.Context(), "", "helm", "uninstall", "dra", "-n", driverNamespace))
	}()
	jobs := c.Core.BatchV1().Jobs(driverNamespace)
	runHook := func(name string, work func()) {
		eventually(t, func() error { return errorOf(jobs.Get(t.Context(), name, metav1.GetOptions{})) })
		work()
		assert.NoError(t, patchRequest(t, c.Clients, "/apis/batch/v1/namespaces/"+driverNamespace+"/jobs/"+name+"/status", `{status: {succeeded: 1,
			startTime: '2026-01-01T00:00:00Z', completionTime: '2026-01-01T00:00:00Z',
			conditions: [{type: SuccessCriteriaMet, status: 'True'}, {type: Complete, status: 'True'}]}}`).Do(t.Context()).Error())
	}
	runHook("intel-gpu-dra-uninstall", func() { assert.NoError(t, addPod()) })
	runHook("intel-gpu-dra-lift-gates", func() {
		lift := installation.LiftGates{
			Clients: c.as(serviceAccount("lift-gates"), nil), Clock: clock.RealClock{}, Namespace: driverNamespace, Timeout: patience, Job: "intel-gpu-dra-lift-gates",
		}
		eventually(t, func() error { return lift.Run(t.Context()) })
	})
	assert.NoError(t, errors.Join(<-uninstalled, refusedWith(names.PlannerGate, addPod())))
	list, err := pods.List(t.Context(), metav1.ListOptions{})
	assert.NoError(t, errors.Join(err, unless(len(list.Items) >= 3, "there are %d pods", len(list.Items))))
	for _, object := range list.Items {
		assert.NoError(t, differs([]string{}, gatesOf(&object)))
	}
}
