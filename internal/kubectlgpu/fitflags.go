package kubectlgpu

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// These are the bounds of a GpuClaimParameters' memory.
const (
	leastMiB = 8
	mostMiB  = 1 << 20
)

// fitQuestion has the name of a template or of parameters, or else their fields.
type fitQuestion struct {
	namespace, name string
	parameters      v1alpha2.GpuClaimParametersSpec
	pod             corev1.PodSpec
}

type fitFlags struct {
	deviceType, memory, class, cpu, ram string
	millicores, count                   uint64
	same, tolerated                     []string
	nodeSelector                        map[string]string
	priority                            int32
}

func (f *fitFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.deviceType, "type", api.GpuDeviceType, "gpu for a whole GPU or a share, vf, or any")
	flags.StringVar(&f.memory, "memory", "", "The memory of each device, in MiB or as in 4Gi")
	flags.Uint64Var(&f.millicores, "millicores", 0, "Thousandths of the GPU's time; with type gpu it asks for a share")
	flags.Uint64Var(&f.count, "count", 1, "The number of devices for each pod")
	flags.StringVar(&f.class, "class", "", "A GpuClassParameters or a DeviceClass")
	flags.StringSliceVar(&f.same, "same", nil, "What a pod's devices have in common: model, numaNode, pcieRoot")
	flags.StringVar(&f.cpu, "cpu", "", "The CPU that each pod requests, as in 500m")
	flags.StringVar(&f.ram, "ram", "", "The memory of its node that each pod requests, as in 8Gi")
	flags.StringToStringVar(&f.nodeSelector, "node-selector", nil, "The pod's node selector, as in zone=a")
	flags.StringSliceVar(&f.tolerated, "tolerate", nil, "The keys of the nodes' taints that the pod tolerates")
	flags.Int32Var(&f.priority, "priority", 0, "The pod's priority, which puts it ahead of lower ones that wait")
}

func (f *fitFlags) parse(command *cobra.Command, args []string) (ask fitQuestion, err error) {
	given := command.Flags().Changed
	switch {
	case len(args) > 0 && slices.ContainsFunc([]string{"type", "memory", "millicores", "count", "class", "same"}, given):
		return ask, errors.New("give either NAME or --type, --memory, --millicores, --count, --class and --same")
	case len(args) > 0 && args[0] == "":
		return ask, errors.New("NAME is empty")
	case len(args) > 0:
		ask.name = args[0]
	case !slices.Contains([]string{api.GpuDeviceType, api.VfDeviceType, api.AnyDeviceType}, f.deviceType):
		return ask, errors.New("--type must be gpu, vf or any")
	case f.count < 1 || f.count > resourceapi.AllocationResultsMaxSize:
		return ask, fmt.Errorf("--count must be from 1 to %d, the most that Kubernetes allocates to a claim", resourceapi.AllocationResultsMaxSize)
	case given("millicores") && (f.millicores < 1 || f.millicores > sriov.Millicores):
		return ask, errors.New("--millicores must be from 1 to 1000, which is all of one GPU")
	}
	ask.parameters = v1alpha2.GpuClaimParametersSpec{Type: v1alpha2.GpuType(f.deviceType), Count: f.count, Millicores: f.millicores, ClassName: f.class}
	for _, word := range f.same {
		if !slices.Contains(compile.Properties(), v1alpha2.GpuProperty(word)) {
			return ask, fmt.Errorf("--same takes only %s", compile.Properties())
		}
		ask.parameters.Same = append(ask.parameters.Same, v1alpha2.GpuProperty(word))
	}
	if given("memory") {
		if ask.parameters.Memory, err = parseMiB(f.memory); err != nil {
			return ask, err
		}
	}
	ask.pod, err = f.pod()
	return ask, err
}

// parseMiB takes a plain number for MiB, as parameters do.
func parseMiB(text string) (uint64, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "Mi"
	}
	bytes, err := resource.ParseQuantity(text)
	if err != nil || bytes.CmpInt64(leastMiB<<20) < 0 || bytes.CmpInt64(mostMiB<<20) > 0 {
		return 0, errors.New("--memory must be from 8 MiB to 1 TiB: for 4 GiB, write 4096 or 4Gi")
	}
	return uint64(bytes.Value()+1<<20-1) >> 20, nil
}

func (f *fitFlags) pod() (corev1.PodSpec, error) {
	requests := corev1.ResourceList{}
	for _, flag := range []struct {
		name          corev1.ResourceName
		text, refusal string
		least, most   int64
	}{
		{corev1.ResourceCPU, f.cpu, "--cpu must be an amount such as 2 or 500m", 0, 1 << 20},
		{corev1.ResourceMemory, f.ram, "--ram must be an amount with a unit, such as 8Gi or 512Mi", 1 << 20, 1 << 50},
	} {
		if flag.text == "" {
			continue
		}
		amount, err := resource.ParseQuantity(flag.text)
		if err != nil || !amount.IsZero() && amount.CmpInt64(flag.least) < 0 || amount.CmpInt64(flag.most) > 0 {
			return corev1.PodSpec{}, errors.New(flag.refusal)
		}
		requests[flag.name] = amount
	}
	spec := corev1.PodSpec{NodeSelector: f.nodeSelector, Priority: &f.priority, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}}
	for _, key := range f.tolerated {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return spec, nil
}
