package limits

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/nri/pkg/api"
)

// Container is what the runtime says of one.
type Container struct {
	Namespace, Pod, PodUID, Name string
	// CDIDevices is empty where the runtime's NRI is too old to tell.
	CDIDevices []string
}

// containers follows the runtime's running containers for one connection, which starts with their list.
//
// No answer to the runtime carries a limit. A runtime that cannot apply one fails the container, and
// nothing tells beforehand: crun does not enable the dmem controller for it. An update of a running
// container can only fail by itself.
type containers struct {
	// changed has a value once a container has started or ended.
	changed chan struct{}

	mu   sync.Mutex
	byID map[string]*container
}

// container is changed only by the goroutine that sends the limits.
type container struct {
	Container
	id, cgroup string
	// shares stays once it is known: a container can outlive its pod.
	shares map[string]Share
	// sent is the last limit that the runtime took. It counts only where the cgroup cannot be read.
	sent     Amounts
	refusals int
}

func newContainers() *containers {
	return &containers{changed: make(chan struct{}, 1), byID: map[string]*container{}}
}

// Synchronize implements stub.SynchronizeInterface.
func (c *containers) Synchronize(_ context.Context, pods []*api.PodSandbox, all []*api.Container) ([]*api.ContainerUpdate, error) {
	c.edit(func() {
		for _, from := range all {
			i := slices.IndexFunc(pods, func(pod *api.PodSandbox) bool { return pod.GetId() == from.GetPodSandboxId() })
			// An update of one that has yet to start would become part of its start.
			if state := from.GetState(); i >= 0 && (state == api.ContainerState_CONTAINER_RUNNING || state == api.ContainerState_CONTAINER_PAUSED) {
				c.byID[from.GetId()] = describe(pods[i], from)
			}
		}
	})
	return nil, nil
}

// PostStartContainer implements stub.PostStartContainerInterface.
func (c *containers) PostStartContainer(_ context.Context, pod *api.PodSandbox, from *api.Container) error {
	c.edit(func() { c.byID[from.GetId()] = describe(pod, from) })
	return nil
}

// StopContainer implements stub.StopContainerInterface.
func (c *containers) StopContainer(ctx context.Context, pod *api.PodSandbox, from *api.Container) ([]*api.ContainerUpdate, error) {
	return nil, c.RemoveContainer(ctx, pod, from)
}

// RemoveContainer implements stub.RemoveContainerInterface, for one that ended before its start was told.
func (c *containers) RemoveContainer(_ context.Context, _ *api.PodSandbox, from *api.Container) error {
	c.edit(func() { delete(c.byID, from.GetId()) })
	return nil
}

func (c *containers) edit(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// running returns the containers by their IDs' order.
func (c *containers) running() []*container {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.byID), func(a, b *container) int { return strings.Compare(a.id, b.id) })
}

func describe(pod *api.PodSandbox, from *api.Container) *container {
	described := &container{
		Container: Container{Namespace: pod.GetNamespace(), Pod: pod.GetName(), PodUID: pod.GetUid(), Name: from.GetName()},
		id:        from.GetId(), cgroup: cgroupDir(from.GetLinux().GetCgroupsPath()),
	}
	for _, device := range from.GetCDIDevices() {
		described.CDIDevices = append(described.CDIDevices, device.GetName())
	}
	return described
}
