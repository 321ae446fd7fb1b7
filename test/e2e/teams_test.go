//go:build e2e

package e2e

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestAnIdlePodGivesItsGPUToOneThatWaits(t *testing.T) {
	f, gpus := framework.Parallel(t, oneGPU...)
	_, err := f.GPU.GpuV1alpha2().GpuQuotas(f.Namespace).Create(f.Ctx, &v1alpha2.GpuQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "team"}, Spec: v1alpha2.GpuQuotaSpec{IdleAfter: &metav1.Duration{Duration: time.Minute}},
	}, metav1.CreateOptions{})
	f.Must(err)
	half := f.Parameters(parameters{Count: 1, Memory: 1024, Millicores: 500, ClassName: f.Class(true, gpus...)})
	notebook, trainer := f.Pod("notebook", half), f.Pod("trainer", half)
	notebook.AwaitRunning()
	trainer.AwaitRunning()
	notebook.Work(512, 0)
	trainer.Work(512, 40)
	waiting := f.NewPod("waiting").Container("main", half).AwaitGate().Create()
	waiting.ExpectUnschedulable()

	f.Within(3*time.Minute, "the notebook to be told", func() error { return framework.Differ("Events", 1, len(notebook.Events("GPUIdle", ""))) })
	notebook.AwaitEvent("EvictedIdle", "pod "+waiting.Name+" waits for the room")
	waiting.Expect(share(gpus[0], 1024, 500))
	f.Must(framework.Differ("Events of the pod at work", nil, trainer.Events("GPUIdle", "")))
	trainer.Expect(share(gpus[0], 1024, 500))
}

func TestCompactMovesAShareForAWholeGPU(t *testing.T) {
	f := framework.Exclusive(t)
	gpus := f.GPUs(framework.Flex, framework.Flex)
	shared := f.Class(true, gpus...)
	small, large := f.Parameters(parameters{Count: 1, Memory: 2048, Millicores: 100, ClassName: shared}), f.Parameters(parameters{Count: 1, Memory: 1024, Millicores: 900, ClassName: shared})
	fixed, filler := f.Pod("fixed", small), f.Pod("filler", large)
	fixed.AwaitRunning()
	filler.AwaitRunning()
	running := f.NewPod("web").Container("main", small).AwaitGate().Replicate()
	first := running()
	f.Delete(filler)
	waiting := f.NewPod("waiting").Container("main", f.Parameters(parameters{Count: 1, ClassName: f.Class(false, gpus...)})).AwaitGate().Create()
	waiting.ExpectUnschedulable()

	f.AwaitOutput(`(?s)To start pod .*waiting.*move pod .*`+first.Name, "compact", "--dry-run")
	_, err := f.KubectlGPU("compact")
	f.Must(err)
	first.AwaitEvent("Moved", "so that pod "+waiting.Name+" can start")
	waiting.AwaitRunning()
	first.AwaitGone()
	running()
	fixed.AwaitRunning()
}

func TestTheReportHasWhatAPodBookedAndUsed(t *testing.T) {
	f := framework.Exclusive(t)
	pod := f.Pod("trainer", f.Claim(framework.Share(f.GPUs(framework.B60)[0], 8192, 1000)))
	pod.Work(8000, 90)
	// The leader asks the plugins once a minute, and saves as it ends.
	f.Consistently(80*time.Second, func() error { return framework.Differ("evictions", nil, pod.Events("Killing", "")) })
	leader, _ := f.Leader()
	f.DeleteDriverPod(leader)
	f.AwaitOutput(f.Namespace+` +0\.0[1-9] +0\.0\d +0\.[1-9] +0\.\d +[1-9]\d*%`, "report")
}
