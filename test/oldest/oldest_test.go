//go:build e2e

// Package oldest tests the chart on the oldest supported Kubernetes, with its default feature gates.
// Run it with "make e2e-oldest".
package oldest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

const whyOff = "shares and VFs are off: they need Kubernetes 1.36.4 or later, and this is 1.34.3"

func TestMain(m *testing.M) {
	os.Exit(framework.Main(m))
}

func checkSaysWhy(message string) error {
	if !strings.Contains(message, whyOff) {
		return fmt.Errorf("%q does not say %q", message, whyOff)
	}
	return nil
}

func TestWholeGPUsWorkAndAreGivenOutOnce(t *testing.T) {
	f := framework.Exclusive(t)
	gpus := f.GPUs(framework.B60, framework.Flex, framework.Flex)
	whole := func(gpu framework.GPU) framework.Device {
		return framework.Device{Mode: v1alpha2.ModeWhole, GPU: gpu, MemoryMiB: gpu.MemoryMiB, Millicores: 1000}
	}

	// Only the B60 is that large.
	first := f.Pod("by-parameters", f.Parameters(v1alpha2.GpuClaimParametersSpec{Count: 1, Memory: 20000}))
	byHand := f.Pod("by-hand", f.Claim(framework.Whole(gpus[1])))
	first.Expect(whole(gpus[0]))
	byHand.Expect(whole(gpus[1]))
	f.Pod("any", f.Parameters(v1alpha2.GpuClaimParametersSpec{Count: 1, Type: "any", Memory: 1024})).Expect(whole(gpus[2]))

	waiting := f.Pod("one-too-many", f.Claim(framework.From(names.ClassWhole)))
	waiting.ExpectUnschedulable()
	f.Delete(first)
	waiting.Expect(whole(gpus[0]))
}

func TestOnlyWholeGPUsAreOfferedAndTheStatusSaysWhy(t *testing.T) {
	f := framework.Exclusive(t)
	for _, gpu := range f.GPUs(framework.B60, framework.Flex, framework.Flex) {
		f.Eventually("the offers of "+gpu.UID, func() error {
			return framework.Differ("offers", []string{names.Device(gpu.UID)}, slices.Collect(maps.Keys(f.Offers(gpu))))
		})
	}
	f.Eventually("the node's status", func() error {
		state, err := f.GPU.GpuV1alpha2().GpuAllocationStates(framework.DriverNamespace).Get(f.Ctx, f.Node, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return checkSaysWhy(state.StatusMessage)
	})
}

func TestSharesAndVFsWaitAndTheirParametersSayWhy(t *testing.T) {
	f := framework.Exclusive(t)
	for name, spec := range map[string]v1alpha2.GpuClaimParametersSpec{
		"share":      {Count: 1, Millicores: 100},
		"vf":         {Count: 1, Type: "vf", Memory: 1024},
		"unsized-vf": {Count: 1, Type: "vf"},
	} {
		claim := f.UnreadyParameters(spec)
		f.Eventually("the condition of "+name, func() error {
			parameters, err := f.GPU.GpuV1alpha2().GpuClaimParameters(f.Namespace).Get(f.Ctx, claim.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			ready := meta.FindStatusCondition(parameters.Status.Conditions, v1alpha2.ConditionReady)
			if ready == nil || ready.Status != metav1.ConditionFalse {
				return fmt.Errorf("it is %v", ready)
			}
			return checkSaysWhy(ready.Message)
		})
		f.Pod(name, claim).ExpectUnschedulable()
	}
}
