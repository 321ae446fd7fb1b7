//go:build e2e

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestUpgradeAndRollbackDisturbNoPod(t *testing.T) {
	f := framework.Exclusive(t)
	running := startTenants(f)
	before, slices := running.expect(), f.Slices()
	next := f.EditChart("files/crds/gpu.resource.intel.com_gpuclaimparameters.yaml", "- gpuclaims\n", "- gpuclaims\n    - nextclaims\n")

	for _, step := range []struct {
		args       []string
		hasNewName bool
	}{
		{[]string{"upgrade", framework.Release, next, "--reuse-values", "--set", "plugin.logLevel=1,controller.logLevel=1"}, true},
		{[]string{"rollback", framework.Release}, false},
	} {
		plugin := f.DriverPod(framework.Plugin)
		done := make(chan error, 1)
		go func() { _, err := f.Helm(append(step.args, "--wait")...); done <- err }()
		// Pods keep starting until the old plugin is gone.
		for len(done) == 0 || len(f.DriverPods(framework.Plugin)) > 1 {
			pods := []*framework.Pod{f.Pod("share", f.Claim(framework.Share(running.sharedGPU, 512, 10))), f.Pod("vf", f.Claim(framework.VF(running.vfGPU, 512)))}
			for _, pod := range pods {
				pod.AwaitRunning()
				f.Must(framework.Differ("failures of the plugin", nil, append(pod.Events(reasonPrepareFailed, "NodePrepareResources"), pod.Events(reasonPrepareFailed, "not registered")...)))
			}
			f.Delete(pods...)
		}
		f.Must(<-done)
		for _, reason := range []string{"DeviceUnavailable", names.ReasonNodeNotReady} {
			events, err := f.Kubectl("-n", f.Namespace, "get", "events", "--field-selector", "reason="+reason, "-o", "jsonpath={..message}")
			f.Must(errors.Join(err, framework.Differ("Events "+reason, "", events)))
		}

		crd, err := f.Kubectl("get", "crd", "gpuclaimparameters.gpu.resource.intel.com", "-o", "jsonpath={.spec.names.shortNames}")
		f.Must(errors.Join(err,
			framework.Differ("whether the plugin is new", true, f.DriverPod(framework.Plugin).UID != plugin.UID),
			framework.Differ("whether the CRD is the next", step.hasNewName, strings.Contains(crd, "nextclaims")),
			framework.Differ("slices", slices, f.Slices()),
			framework.Differ("the tenants' devices", before, running.expect())))
	}
}

func TestARenderedChartIsHarmlessToApply(t *testing.T) {
	f := framework.Exclusive(t)
	values, err := f.Helm("get", "values", framework.Release, "-o", "json")
	dir := t.TempDir()
	f.Must(errors.Join(err, os.WriteFile(filepath.Join(dir, "values"), []byte(values), 0o600)))
	// With a look at the cluster, Helm prints the hooks too.
	hooks, err := f.Helm("template", framework.Release, filepath.Join(f.Root, "deployments/helm", framework.Release),
		"--dry-run=server", "--values", filepath.Join(dir, "values"), "--show-only", "templates/hooks.yaml")
	f.Must(errors.Join(err, os.WriteFile(filepath.Join(dir, "hooks.yaml"), []byte(hooks), 0o600)))
	before := f.Slices()
	f.Apply(filepath.Join(dir, "hooks.yaml"))
	_, err = f.Kubectl("-n", framework.DriverNamespace, "wait", "--for", "condition=Complete", "--timeout", "2m", "job/"+framework.Release+"-uninstall")
	f.Must(errors.Join(err, framework.Differ("slices", before, f.Slices())))
	f.Pod("after", f.Claim(framework.From(names.ClassWhole))).AwaitRunning()
}

// keepSimulator returns a chart whose simulator outlives an uninstall, as a kernel would, and installs it.
func keepSimulator(f *framework.Framework, values ...string) (reinstall func()) {
	const daemonSet = "kind: DaemonSet\nmetadata:\n"
	chart := f.EditChart("templates/simulator.yaml", daemonSet, daemonSet+"  annotations: {helm.sh/resource-policy: keep}\n")
	return f.Install(chart, values...)
}

func TestUninstallIsRefusedOrLeavesNothing(t *testing.T) {
	f := framework.Exclusive(t)
	// Only the uninstall can then remove the VFs.
	keepSimulator(f, "plugin.vfLinger=1h")
	gpus := f.GPUs(framework.B60, framework.Flex)
	claim := f.Parameters(parameters{Count: 1, Type: "vf", Memory: 1024, ClassName: f.Class(false, gpus[0])})
	tenant, vm := f.Pod("tenant", claim), f.Pod("vm", f.Claim(framework.From(names.ClassVFIO).On(gpus[1])))
	tenant.Expect(vf(gpus[0], 1024))
	vm.Expect(whole(gpus[1]))

	_, err := f.Helm("uninstall", framework.Release)
	for _, text := range []string{"pod " + tenant.Name, "pod " + vm.Name, "--no-hooks"} {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("The uninstall gave %v, want a refusal with %q", err, text)
		}
	}
	tenant.Expect(vf(gpus[0], 1024))
	// As the refusal says, this lets Helm upgrade the release again.
	revision, err := f.Helm("get", "all", framework.Release, "--template", "{{.Release.Version}}")
	f.Must(err)
	_, err = f.Helm("rollback", framework.Release, revision)
	f.Must(err)
	keepSimulator(f)

	f.Delete(tenant, vm)
	f.Eventually("the claims to be released", func() error { return framework.Differ("reservations", nil, f.State().AllocatedClaims) })
	f.Must(framework.Differ("whether VFs linger", true, f.Simulator().Hardware(gpus[0])[0].NumVFs > 0))
	_, err = f.Helm("uninstall", framework.Release, "--wait")
	f.Must(errors.Join(err, f.CheckPristine(), framework.Differ("slices", nil, f.Slices())))
	finalizers, err := f.Kubectl("get", "gpuallocationstates,gpuclaimparameters,gpuclassparameters", "-A", "-o", "jsonpath={..finalizers}")
	f.Must(errors.Join(err, framework.Differ("finalizers", "", finalizers)))
	_, err = f.GPU.GpuV1alpha2().GpuClaimParameters(f.Namespace).Get(f.Ctx, claim.Name, metav1.GetOptions{})
	f.Must(err)
}

func TestReinstallFinishesPodsThatWereStuck(t *testing.T) {
	f := framework.Exclusive(t)
	reinstall := keepSimulator(f)
	gpu := f.GPUs(framework.B60)[0]
	stuck, lasting := f.Pod("stuck", f.Claim(framework.VF(gpu, 1024))), f.Pod("lasting", f.Claim(framework.VF(gpu, 2048)))
	stuck.Expect(vf(gpu, 1024))
	held := lasting.Expect(vf(gpu, 2048))

	_, err := f.Helm("uninstall", framework.Release, "--no-hooks", "--wait")
	f.Must(err)
	f.Eventually("the plugin to go", func() error { return framework.Differ("number of pods", 0, len(f.DriverPods(framework.Plugin))) })
	pods := f.Core.CoreV1().Pods(f.Namespace)
	f.Must(pods.Delete(f.Ctx, stuck.Name, metav1.DeleteOptions{}))
	f.Consistently(2*framework.Moment, func() error { _, err := pods.Get(f.Ctx, stuck.Name, metav1.GetOptions{}); return err })

	reinstall()
	stuck.AwaitGone()
	f.Must(framework.Differ("the lasting pod's devices", held, lasting.Expect(vf(gpu, 2048))))
}
