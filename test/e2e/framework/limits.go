//go:build e2e

package framework

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OfferDMem gives the simulated kernel the dmem controller until the test's pods are gone. It returns
// the RuntimeClass under which a pod then gets its limit.
func (f *Framework) OfferDMem() (runtimeClass string) {
	f.t.Helper()
	classes := f.Core.NodeV1().RuntimeClasses()
	class, err := classes.Create(f.Ctx, &nodev1.RuntimeClass{ObjectMeta: f.newMeta("dmem"), Handler: "dmem"}, metav1.CreateOptions{})
	f.Must(err)
	f.undo = append(f.undo, func() error {
		_, err := f.simulatorCommand("dmem", "off")
		return errors.Join(err, classes.Delete(f.Ctx, class.Name, metav1.DeleteOptions{}))
	})
	_, err = f.simulatorCommand("dmem", "on")
	f.Must(err)
	return class.Name
}

// RunWith sets the pod's RuntimeClass.
func (b *PodBuilder) RunWith(runtimeClass string) *PodBuilder {
	b.pod.Spec.RuntimeClassName = &runtimeClass
	return b
}

// Sharing adds a container that has the claims of the first.
func (b *PodBuilder) Sharing(name string) *PodBuilder {
	container := b.pod.Spec.Containers[0]
	container.Name = name
	b.pod.Spec.Containers = append(b.pod.Spec.Containers, container)
	return b
}

// AfterInit adds an init container that has the claims of the first container, and ends at once.
func (b *PodBuilder) AfterInit(name string) *PodBuilder {
	container := b.pod.Spec.Containers[0]
	container.Name, container.Command = name, []string{"true"}
	b.pod.Spec.InitContainers = append(b.pod.Spec.InitContainers, container)
	return b
}

// AwaitLimit waits until runc has been given this dmem.max for a container; "" stands for none.
func (p *Pod) AwaitLimit(container, limit string) {
	p.f.t.Helper()
	pod := p.AwaitRunning()
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	status := statuses[slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == container })]
	file := "/run/dmem/" + strings.TrimPrefix(status.ContainerID, "containerd://")
	p.f.Eventually("the limit of "+p.Name+"/"+container, func() error {
		got, err := p.f.onNode("sh", "-c", `[ ! -e "$0" ] || cat "$0"`, file)
		return errors.Join(err, Differ("dmem.max", limit, strings.TrimSpace(got)))
	})
}

// Work starts a process in the container "main" that the simulator shows as using its GPU, through
// two descriptors of one open.
func (p *Pod) Work(memoryMiB, busyPercent int) {
	p.f.t.Helper()
	p.AwaitRunning()
	_, err := p.Exec("main", fmt.Sprintf(
		`GPU_SIM_MEMORY_MIB=%d GPU_SIM_BUSY_PERCENT=%d sh -c 'exec sleep 86400 3<>$INTEL_GPU_RENDER_NODE 4<&3' >/dev/null 2>&1 &`, memoryMiB, busyPercent))
	p.f.Must(err)
}
