package kubectlgpu

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func parseFit(t *testing.T, line string) (fitQuestion, error) {
	command, flags := &cobra.Command{}, &fitFlags{}
	flags.addTo(command)
	assert.NoError(t, command.ParseFlags(strings.Fields(line)))
	return flags.parse(command, command.Flags().Args())
}

func TestFitTakesTheFieldsOfParameters(t *testing.T) {
	for _, memory := range []string{"4096", "4Gi", "4294967295000m"} {
		ask, err := parseFit(t, "--type vf --count 2 --millicores 250 --class big --same model,pcieRoot --memory "+memory)
		assert.NoError(t, err)
		assert.Equal(t, v1alpha2.GpuClaimParametersSpec{
			Type: "vf", Count: 2, Millicores: 250, Memory: 4096, ClassName: "big", Same: []v1alpha2.GpuProperty{"model", "pcieRoot"},
		}, ask.parameters)
	}
}

func TestFitRefusesWhatNoPodCouldAskFor(t *testing.T) {
	for line, want := range map[string]string{
		"small --count 2": "either NAME or", "--type tile": "--type", "--count 0": "--count", "--count 33": "--count", "--millicores 0": "--millicores",
		"--millicores 1001": "--millicores", "--memory 4": "write 4096 or 4Gi", "--memory 4294967296": "--memory", "--memory 4GB": "--memory",
		"--memory NaN": "--memory", "--same socket": "model, numaNode and pcieRoot", "small --cpu -1": "--cpu", "--cpu 1E": "--cpu", "--ram 4096": "with a unit",
	} {
		_, err := parseFit(t, line)
		assert.ErrorContains(t, err, want)
	}
}

func TestFitHeedsTheTightestResourceQuota(t *testing.T) {
	ask, err := parseFit(t, "--cpu 500m --ram 1Gi")
	assert.NoError(t, err)
	probe := plan.Probe{Spec: ask.pod}
	way := resourceapi.DeviceSubRequest{DeviceClassName: "vf", Count: 1}
	request := resourceapi.DeviceRequest{FirstAvailable: []resourceapi.DeviceSubRequest{way, way}}
	probe.Claim.Devices.Requests = []resourceapi.DeviceRequest{request, request}
	limit := func(name corev1.ResourceName, hard, used string) (object corev1.ResourceQuota) {
		object.Name, object.Status.Hard, object.Status.Used = "team", corev1.ResourceList{name: resource.MustParse(hard)}, corev1.ResourceList{name: resource.MustParse(used)}
		return object
	}
	class := &resourceapi.DeviceClass{}
	class.Name, class.Spec.ExtendedResourceName = "vf", new("example.com/vf")
	costs := milliCostsOf(probe, &plan.Listing{Classes: []*resourceapi.DeviceClass{class}})
	scoped := limit("pods", "0", "0")
	scoped.Spec.Scopes = []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}
	assert.Equal(t, true, hasScope(scoped))
	idle := []corev1.ResourceQuota{limit("secrets", "0", "0"), limit("memory", "8Ei", "0")}
	most, _ := roomInResourceQuotas(idle, costs)
	assert.Equal(t, nil, most)
	for want, object := range map[int]corev1.ResourceQuota{
		0: limit("count/pods", "3", "5"), 3: limit("requests.cpu", "2", "300m"), 4: limit("vf.deviceclass.resource.k8s.io/devices", "10", "1"), 6: limit("memory", "8Gi", "2Gi"),
		1: limit("requests.example.com/vf", "3", "0"), 2: limit("requests.deviceclass.resource.kubernetes.io/vf", "4", "0"),
	} {
		most, _ := roomInResourceQuotas(append([]corev1.ResourceQuota{limit("pods", "9", "0"), object}, idle...), costs)
		assert.Equal(t, &want, most)
	}
}

func TestFitSaysWhereAndWhatEndsIt(t *testing.T) {
	answer := &fitAnswer{Namespace: "ml", Each: "a whole GPU"}
	answer.fill(plan.Capacity{Fits: 3, Nodes: []plan.NodeCapacity{
		{Name: "a", Fits: 1, Limits: []plan.Limit{plan.LimitCPU, plan.LimitGPUs}}, {Name: "b", Fits: 2, Limits: []plan.Limit{plan.LimitGPUs}},
	}}, "")
	assert.Equal(t, `3 pods could start now in namespace ml. Each gets a whole GPU.

NODE  PODS  ENDED BY
b     2     gpus
a     1     cpu,gpus

What ends it:
  - gpus: the GPUs that would do are taken
  - cpu: the node has too little CPU left
`, answer.render(false))
}

func TestFitKeepsALargeClusterShort(t *testing.T) {
	capacity := plan.Capacity{OverQuota: "exceeded GpuQuota \x1b[2J", Nodes: []plan.NodeCapacity{{Limits: []plan.Limit{plan.LimitQuota}}}}
	for i := range 999 {
		capacity.Nodes = append(capacity.Nodes, plan.NodeCapacity{Name: fmt.Sprint(strings.Repeat("n", 200), i), Limits: []plan.Limit{plan.LimitMode}})
	}
	answer := &fitAnswer{Each: strings.Repeat("words ", 50)}
	answer.fill(capacity, "")
	assert.Equal(t, []plan.Limit{plan.LimitQuota}, answer.Limits)
	text := answer.render(false)
	for line := range strings.Lines(text) {
		assert.Equal(t, true, utf8.RuneCountInString(line) <= statusWidth+1 && !strings.Contains(line, "\x1b"))
	}
	assert.Equal(t, true, strings.Contains(text, "the other 980 of the 1000 nodes") && strings.Count(answer.render(true), "\n") > 1000)
}
