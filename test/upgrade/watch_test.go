//go:build e2e

package upgrade

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

// viewScript lists a container's device nodes and variables, and fails unless it can open its own device.
const viewScript = `set -e
[ "$INTEL_GPU_MODE" = monitor ] || : <>$INTEL_GPU_RENDER_NODE$INTEL_GPU_VFIO_GROUP
find /dev -path '/dev/dri/*' -o -path '/dev/vfio/*' | sort
env | grep ^INTEL_GPU_ | sort`

// podState is what changes when a pod is disturbed.
type podState struct {
	UID          types.UID
	Deleted      *metav1.Time
	Conditions   []corev1.PodCondition
	ContainerIDs []string
	Restarts     int32
	State        corev1.ContainerState
	View         string
}

// watchPods returns a check that some running pods are as they were at the call, and have had no warning since.
func watchPods(f *framework.Framework, pods ...*framework.Pod) func() error {
	began := metav1.Now()
	before := map[*framework.Pod]podState{}
	for _, pod := range pods {
		state, err := stateOf(f, pod)
		f.Must(err)
		before[pod] = state
	}
	return func() (failures error) {
		for _, pod := range pods {
			now, err := stateOf(f, pod)
			failures = errors.Join(failures, err, framework.Differ("pod "+pod.Name, before[pod], now), checkNoWarning(f, pod, began))
		}
		return failures
	}
}

func stateOf(f *framework.Framework, p *framework.Pod) (podState, error) {
	pod, err := f.Core.CoreV1().Pods(p.Namespace).Get(f.Ctx, p.Name, metav1.GetOptions{})
	if err != nil {
		return podState{}, err
	}
	view, err := p.Exec("main", viewScript)
	container := pod.Status.ContainerStatuses[0]
	return podState{
		UID: pod.UID, Deleted: pod.DeletionTimestamp, Conditions: pod.Status.Conditions,
		ContainerIDs: containerIDs(pod), Restarts: container.RestartCount, State: container.State, View: view,
	}, err
}

func checkNoWarning(f *framework.Framework, pod *framework.Pod, since metav1.Time) error {
	events, err := f.Core.CoreV1().Events(pod.Namespace).List(f.Ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + pod.Name})
	if err != nil {
		return err
	}
	var warnings []string
	for _, event := range events.Items {
		if since.Before(&event.LastTimestamp) || since.Time.Before(event.EventTime.Time) {
			warnings = append(warnings, event.Reason+": "+event.Message)
		}
	}
	return framework.Differ("warnings of pod "+pod.Name, nil, warnings)
}

// watchHardware returns a check that no VF, quota, binding, reset count or tenant has changed since the call.
func watchHardware(f *framework.Framework) func() error {
	before := f.Simulator().Status().GPUs
	return func() error { return framework.Differ("the hardware", before, f.Simulator().Status().GPUs) }
}

// checkOffered returns nil if every reserved device's offer is published. The scheduler would otherwise take its GPU for free.
func checkOffered(f *framework.Framework) (err error) {
	for _, reservation := range f.State().AllocatedClaims {
		for _, device := range reservation.Gpus {
			_, published := f.Offers(framework.GPU{UID: ledger.GPUOf(device)})[device.Offer]
			err = errors.Join(err, framework.Differ("whether "+device.Offer+" is published", true, published))
		}
	}
	return err
}
