//go:build integration

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/installation"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

const everythingOn = "{alerts: {enabled: true}, simulator: {enabled: true}, metrics: {serviceMonitor: {enabled: true}}}"

func TestARenderedChartIsAlwaysTheSameAndHasNothingThatRunsOnce(t *testing.T) {
	t.Parallel()
	plain := func(flags ...string) string {
		manifests, err := shared.run(t.Context(), everythingOn, "helm", append([]string{"template", "dra", chartDir, "--values", "-"}, flags...)...)
		assert.NoError(t, err)
		return manifests
	}
	assert.NoError(t, errors.Join(
		differs(plain(), plain()),
		unless(!strings.Contains(plain(), "helm.sh/hook"), "the chart has a hook"),
		contains(plain("--kube-version", "1.36.0"), "kind: MutatingAdmissionPolicy"),
		unless(!strings.Contains(plain("--kube-version", "1.35.9"), "kind: MutatingAdmissionPolicy"), "Kubernetes 1.35 gets a kind that it lacks"),
	))
}

func TestTheUninstallJobDoesNothingIfKubectlMadeIt(t *testing.T) {
	t.Parallel()
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: none}]}}}}"
	u, n := newTenant(t), newNode(t, "flex-170")
	u.podWithClaim(n, u.addClaim("live", wholeGPU)).scheduled()
	for manager, wantRefusal := range map[string]string{"kubectl": "", "kubectl-client-side-apply": "", "helm": "still have GPUs", "argocd-controller": "still have GPUs"} {
		assert.NoError(t, post(shared.Clients, "/apis/batch/v1/namespaces/"+u.namespace+"/jobs", fmt.Sprintf(job, manager)).Param("fieldManager", manager).Do(t.Context()).Error())
		uninstall := installation.Uninstall{Clients: shared.Clients, Clock: clock.RealClock{}, Namespace: u.namespace, Job: manager}
		assert.NoError(t, refusedWith(wantRefusal, uninstall.Run(t.Context())))
	}
}

func TestANewLeaderRemovesTheQuotaWebhookOfAnEarlierRelease(t *testing.T) {
	withoutLeader(t)
	const name = "intel-gpu-dra-quota"
	assert.NoError(t, post(shared.Clients, "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", "{metadata: {name: "+name+"}}").Do(t.Context()).Error())
	takeOver(t, newLine())
	eventually(t, func() error {
		return gone(shared.Core.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), name, metav1.GetOptions{}))
	})
}

func TestThePluginOutlastsTheDrainOfItsNode(t *testing.T) {
	t.Parallel()
	removal := &corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "1", Effect: corev1.TaintEffectNoSchedule}
	for _, values := range []string{"{}", "plugin: {tolerations: [{key: mine, operator: Exists}]}", "plugin: {tolerations: []}"} {
		assert.NoError(t, differs(true, corev1helpers.TolerationsTolerateTaint(logr.Discard(), pluginPod(t, values).Tolerations, removal, false)))
	}
	plugin, err := shared.Core.AppsV1().DaemonSets(driverNamespace).Get(t.Context(), "intel-gpu-dra-kubelet-plugin", metav1.GetOptions{})
	assert.NoError(t, errors.Join(err, differs("false", plugin.Spec.Template.Annotations["cluster-autoscaler.kubernetes.io/enable-ds-eviction"])))
}

func TestANodeWithoutAGPUPublishesNoSlice(t *testing.T) {
	t.Parallel()
	n := shared.addBareNode(t, sim.Machine{})
	// An earlier release has left an empty one.
	assert.NoError(t, post(shared.Clients, slicesPath, strings.Replace(sliceObject(names.Driver, n.name, n.name), "name: slice", "name: "+n.name, 1)).Do(t.Context()).Error())
	n.launchPlugin(newLine())
	n.register(t)
	eventually(t, func() error {
		list, err := shared.Core.ResourceV1().ResourceSlices().List(t.Context(), n.ownSlices())
		return errors.Join(err, differs(0, len(list.Items)), differs(api.GpuAllocationStateStatusReady, n.state(t).Status))
	})
}

// GKE's API server has this configuration, and OpenShift asks this question of its authorizer.
func TestTheChartsPodsAreAdmittedAsOnGKEAndOpenShift(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "admission.yaml")
	assert.NoError(t, os.WriteFile(config, []byte(`---
{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: [{name: ResourceQuota,
		configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: ResourceQuotaConfiguration, limitedResources: [{resource: pods,
		matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]}]}}]}`), 0o600))
	c, err := startCluster(t.Context(), controlplane.Options{APIServerFlags: []string{"--admission-control-config-file=" + config}})
	assert.NoError(t, err)
	defer c.Stop()
	assert.NoError(t, errorOf(c.run(t.Context(), "", "helm", "upgrade", "dra", chartDir, "-n", driverNamespace, "--set", "simulator.enabled=true")))

	create := func(namespace string, spec corev1.PodSpec) error {
		return errorOf(c.Core.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "try-"}, Spec: spec}, metav1.CreateOptions{}))
	}
	assert.NoError(t, refusedWith("insufficient quota", create("default", corev1.PodSpec{PriorityClassName: "system-node-critical", Containers: []corev1.Container{{Name: "a", Image: "none"}}})))
	controller, err := c.Core.AppsV1().Deployments(driverNamespace).Get(t.Context(), names.Controller, metav1.GetOptions{})
	assert.NoError(t, err)
	eventually(t, func() error { return create(driverNamespace, controller.Spec.Template.Spec) })
	daemons, err := c.Core.AppsV1().DaemonSets(driverNamespace).List(t.Context(), metav1.ListOptions{})
	assert.NoError(t, errors.Join(err, differs(2, len(daemons.Items))))
	for _, daemon := range daemons.Items {
		eventually(t, func() error { return create(driverNamespace, daemon.Spec.Template.Spec) })
		review, err := c.Core.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + driverNamespace + ":" + daemon.Spec.Template.Spec.ServiceAccountName,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: driverNamespace, Verb: "use", Group: "security.openshift.io", Resource: "securitycontextconstraints", Name: "privileged",
			},
		}}, metav1.CreateOptions{})
		assert.NoError(t, errors.Join(err, differs(true, review.Status.Allowed)))
	}
}
