package diagnose_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/kubectlgpu/diagnose"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

type patient struct {
	diagnose.Cluster
	diagnose.Installation
}

func healthy() *patient {
	now, node := time.Unix(1e9, 0), metav1.ObjectMeta{Name: "n"}
	return &patient{diagnose.Cluster{
		Now: now,
		States: []*v1alpha2.GpuAllocationState{{ObjectMeta: node, Status: "Ready", StatusMessage: "GPUs: 1", Spec: v1alpha2.GpuAllocationStateSpec{
			AllocatableDevices: map[string]v1alpha2.AllocatableGpu{"a": {UID: "a", Offers: []v1alpha2.Offer{{}}}},
		}}},
		Lease:   &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("c"), RenewTime: new(metav1.NewMicroTime(now))}},
		Nodes:   []*corev1.Node{{ObjectMeta: node, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.37.2+k3s1", ContainerRuntimeVersion: "containerd://2.1.4-k3s1"}}}},
		Classes: []*resourceapi.DeviceClass{{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{names.ModesAnnotation: "whole"}}}},
		Slices:  []*resourceapi.ResourceSlice{{Spec: resourceapi.ResourceSliceSpec{Driver: names.Driver, Pool: resourceapi.ResourcePool{Name: "n"}}}},
	}, diagnose.Installation{Kubernetes: "v1.37.2", Client: "v0.1.0", Pods: []*corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app.kubernetes.io/component": "kubelet-plugin", "app.kubernetes.io/version": "0.1.0"}},
		Spec:       corev1.PodSpec{NodeName: "n"},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}}}}
}

func TestDoctor(t *testing.T) {
	finding := func(reason string) func(*patient) {
		return func(p *patient) {
			p.States[0].Spec.Findings = []v1alpha2.Finding{{PCIAddress: "b", Reason: reason, Cause: reason, Cure: "cure"}}
		}
	}
	for want, spoil := range map[string]func(*patient){
		"":                                    finding(discovery.NoSRIOVHardware),
		"FAIL n: GPU b: NoKernelDriver":       finding(discovery.NoDriver),
		"warn n: GPU b: NoVFAddressSpace":     finding(discovery.NoVFSpace),
		"FAIL access: you may not read Nodes": func(p *patient) { p.Unread = []diagnose.Source{diagnose.SourceNodes} },
		"FAIL kubernetes: v1.33.4":            func(p *patient) { p.Kubernetes = "v1.33.4" },
		"FAIL driver: namespace":              func(p *patient) { p.Pods = nil },
		"warn driver: it is version 0.1.0":    func(p *patient) { p.Client = "v0.2.0" },
		"warn gates: shares and VFs are off":  func(p *patient) { p.States[0].StatusMessage += "; " + names.SharingOff + "a gate is off" },
		"warn gates: the feature gate DRAExt": func(p *patient) { p.Classes[0].Name = "gpu-i915.intel.com" },
		"FAIL controller: none is leading":    func(p *patient) { p.Now = p.Now.Add(time.Minute) },
		"FAIL classes":                        func(p *patient) { p.Classes = nil },
		"FAIL n: it has an Intel GPU, but no": func(p *patient) { p.Pods[0].Spec.NodeName = "other" },
		"FAIL gpus: no node": func(p *patient) {
			p.Pods[0].Spec.NodeName, p.Nodes[0].Status.Allocatable = "other", corev1.ResourceList{"gpu.intel.com/xe": names.Count(1)}
		},
		"FAIL n: its plugin has not reported": func(p *patient) { p.States = nil },
		"FAIL n: its plugin is not Ready":     func(p *patient) { p.States[0].Status = "NotReady" },
		"FAIL n: its plugin's pod":            func(p *patient) { p.Pods[0].Status.Conditions = nil },
		"FAIL n: no CDI specs. set cdiRoot":   func(p *patient) { p.States[0].StatusMessage += "; no CDI specs; set cdiRoot" },
		"FAIL n: first. correct the Helm values\nFAIL n: second. its cure": func(p *patient) {
			p.States[0].StatusMessage += "; first" + names.NextTrouble + "second; its cure"
		},
		"warn n: GPU a is tainted with Fan. kubectl gpu untaint n parent ": func(p *patient) {
			p.States[0].Spec.AllocatableDevices["a"] = v1alpha2.AllocatableGpu{UID: "a", ParentUID: "parent", Offers: []v1alpha2.Offer{{}}}
			p.States[0].Spec.TaintedDevices = map[string]v1alpha2.TaintedGpu{"parent": {Reasons: map[string]bool{"Fan": true}}}
		},
		"FAIL n: it publishes no":             func(p *patient) { p.Slices = nil },
		"FAIL n: kubelet v1.34.1":             func(p *patient) { p.Nodes[0].Status.NodeInfo.KubeletVersion = "v1.34.1" },
		"FAIL n: containerd 1.6.2 has no CDI": func(p *patient) { p.Nodes[0].Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.6.2" },
		"warn n: containerd 1.7.2 has CDI of": func(p *patient) { p.Nodes[0].Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.7.2" },
		"FAIL gpus":                           func(p *patient) { p.States[0].Spec.AllocatableDevices = nil },
		"warn n: GPU a is tainted":            func(p *patient) { p.States[0].Spec.TaintedDevices = map[string]v1alpha2.TaintedGpu{"a": {}} },
		"FAIL n: GPU a is tainted": func(p *patient) {
			p.States[0].Spec.TaintedDevices = map[string]v1alpha2.TaintedGpu{"a": {Reasons: map[string]bool{names.ReasonWedged: true}}}
		},
	} {
		p, got := healthy(), ""
		spoil(p)
		for _, check := range diagnose.Doctor(p.Cluster, p.Installation) {
			if check.Verdict == diagnose.Warn || check.Verdict == diagnose.Fail {
				if got += fmt.Sprintf("%s %s: %s. %s\n", check.Verdict, check.Subject, check.Message, check.Cure); check.Cure == "" {
					t.Errorf("%q has no cure", check.Message)
				}
			}
		}
		if !strings.HasPrefix(got, want) || (want == "") != (got == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
