//go:build e2e

package e2e

import (
	"errors"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestAnUrgentPodTakesAWholeGPU(t *testing.T) {
	for name, test := range map[string]struct {
		fillers parameters
		ask     func(*framework.Framework, framework.GPU) *framework.PodBuilder
	}{
		"from VFs, by parameters": {parameters{Count: 1, Type: "vf", Memory: 1024, Millicores: 500}, func(f *framework.Framework, gpu framework.GPU) *framework.PodBuilder {
			return f.NewPod("urgent").Container("main", f.Parameters(parameters{Count: 1, ClassName: f.Class(false, gpu)}))
		}},
		"from shares, by extended resource": {parameters{Count: 1, Memory: 1024, Millicores: 500}, func(f *framework.Framework, _ framework.GPU) *framework.PodBuilder {
			return f.NewPod("urgent").Container("main").Limit("gpu.intel.com/xe")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := framework.Exclusive(t)
			gpu := f.GPUs(framework.B60)[0]
			test.fillers.ClassName = f.Class(test.fillers.Type != "vf", gpu)
			half := f.Parameters(test.fillers)
			quick, slow := f.Pod("quick", half), f.NewPod("slow").Container("main", half).Stubborn().Create()
			endSlow := slow.Killer()
			quick.AwaitRunning()

			urgent := test.ask(f, gpu).Priority(1000).AwaitGate().Create()
			urgent.AwaitEvent("Preempting", "node "+f.Node)
			for _, victim := range []*framework.Pod{quick, slow} {
				victim.AwaitEvent("Preempted", "pod "+urgent.Name+" of priority 1000")
			}

			// Half of the GPU is now free, and only the hold keeps it so.
			quick.AwaitGone()
			small := f.NewPod("small").Container("main", half).AwaitGate().Create()
			f.Consistently(framework.Moment, func() error { return errors.Join(small.CheckUnscheduled(), urgent.CheckUnscheduled()) })

			endSlow()
			urgent.Expect(whole(gpu))
			f.Eventually("the hold to go", func() error { return framework.Differ("holds", nil, f.State().Holds) })
			f.AwaitTaints(gpu)
			small.ExpectUnschedulable()
			f.Must(framework.Differ("preemptions of the small pod", nil, small.Events("Preempted", "")))

			f.Delete(urgent)
			small.AwaitRunning()
		})
	}
}
