//go:build e2e

package framework

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// AwaitNodeEvent waits for an Event on the Node, from this test's time, whose message contains some text.
func (f *Framework) AwaitNodeEvent(reason, text string) {
	f.t.Helper()
	f.Eventually("Event "+reason+" on the Node", func() error {
		events, err := f.Core.CoreV1().Events("").List(f.Ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + f.Node + ",reason=" + reason})
		if err != nil {
			return err
		}
		for _, event := range events.Items {
			if !event.LastTimestamp.Before(&f.began) && strings.Contains(event.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("none of %d contains %q", len(events.Items), text)
	})
}

// AwaitStatus waits until the GpuAllocationState's status message contains some text, or does not.
func (f *Framework) AwaitStatus(text string, contained bool) {
	f.t.Helper()
	f.Eventually(fmt.Sprintf("%q in the status to be %t", text, contained), func() error {
		state, err := f.state()
		if err == nil && strings.Contains(state.StatusMessage, text) != contained {
			return errors.New("it is " + state.StatusMessage)
		}
		return err
	})
}

// Slices returns the UIDs of the node's ResourceSlices, by name.
func (f *Framework) Slices() map[string]types.UID {
	f.t.Helper()
	list, err := f.slices()
	f.Must(err)
	uids := map[string]types.UID{}
	for _, slice := range list.Items {
		uids[slice.Name] = slice.UID
	}
	return uids
}

// InPlugin runs a command in the plugin's container, and returns its output.
func (f *Framework) InPlugin(command ...string) string {
	f.t.Helper()
	out, err := f.execIn(Plugin, command...)
	f.Must(err)
	return out
}

// AwaitHealth waits until a pod's status shows its device with some health and message.
func (p *Pod) AwaitHealth(health corev1.ResourceHealthStatus, text string) {
	p.f.t.Helper()
	p.await("to show its device as "+string(health), func(pod *corev1.Pod) error {
		for _, container := range pod.Status.ContainerStatuses {
			for _, claim := range container.AllocatedResourcesStatus {
				for _, device := range claim.Resources {
					if device.Health == health && strings.Contains(ptr.Deref(device.Message, ""), text) {
						return nil
					}
				}
			}
		}
		return fmt.Errorf("its containers are %v", pod.Status.ContainerStatuses)
	})
}
