package limits

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/containerd/nri/pkg/api"
)

// Container is what the runtime says of one.
type Container struct {
	Namespace, Pod, PodUID, Name string
	// CDIDevices is empty where the runtime's NRI is too old to tell.
	CDIDevices []string
}

// containers answers one connection's calls. It stores nothing, since each connection starts with the
// runtime's list. No call fails, for that would fail the container.
type containers struct {
	sysfs    fs.FS
	sharesOf func(Container) map[string]Share
	// synchronized is closed at the runtime's first call, which brings its list.
	synchronized chan struct{}

	mu   sync.Mutex
	byID map[string]*container
	// plans counts the answers that have changed a limit.
	plans int
}

type container struct {
	Container
	cgroup string
	// shares stays once it is known: a container can outlive its pod.
	shares map[string]Share
	// sent is the last limit that the runtime was given. It counts only where the cgroup cannot be read.
	sent Amounts
}

func (c *containers) describe(pod *api.PodSandbox, from *api.Container) *container {
	described := &container{
		Container: Container{Namespace: pod.GetNamespace(), Pod: pod.GetName(), PodUID: pod.GetUid(), Name: from.GetName()},
		cgroup:    cgroupDir(from.GetLinux().GetCgroupsPath()),
	}
	for _, device := range from.GetCDIDevices() {
		described.CDIDevices = append(described.CDIDevices, device.GetName())
	}
	described.shares = c.sharesOf(described.Container)
	return described
}

// Synchronize implements stub.SynchronizeInterface. It limits what has started without the plugin.
func (c *containers) Synchronize(_ context.Context, pods []*api.PodSandbox, running []*api.Container) ([]*api.ContainerUpdate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID == nil {
		defer close(c.synchronized)
	}
	c.byID = map[string]*container{}
	for _, from := range running {
		i := slices.IndexFunc(pods, func(pod *api.PodSandbox) bool { return pod.GetId() == from.GetPodSandboxId() })
		if i >= 0 && from.GetState() != api.ContainerState_CONTAINER_STOPPED {
			c.byID[from.GetId()] = c.describe(pods[i], from)
		}
	}
	return updates(c.plan()), nil
}

// CreateContainer implements stub.CreateContainerInterface. The runtime lowers the others' limits first.
func (c *containers) CreateContainer(_ context.Context, pod *api.PodSandbox, from *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	created := c.describe(pod, from)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID[from.GetId()] = created; len(created.shares) == 0 {
		return nil, nil, nil
	}
	changes, adjustment := c.plan(), &api.ContainerAdjustment{}
	if limit, limited := changes[from.GetId()]; limited {
		adjustment.AddLinuxUnified(maxFile, limit.String())
		delete(changes, from.GetId())
	}
	return adjustment, updates(changes), nil
}

// PostStartContainer implements stub.PostStartContainerInterface. An update that came during the start
// may have missed the cgroup.
func (c *containers) PostStartContainer(_ context.Context, _ *api.PodSandbox, from *api.Container) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if started := c.byID[from.GetId()]; started != nil {
		started.sent = nil
	}
	return nil
}

// StopContainer implements stub.StopContainerInterface. The container's part goes to the others.
func (c *containers) StopContainer(_ context.Context, _ *api.PodSandbox, from *api.Container) ([]*api.ContainerUpdate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stopped := c.byID[from.GetId()]
	if delete(c.byID, from.GetId()); stopped == nil || len(stopped.shares) == 0 {
		return nil, nil
	}
	return updates(c.plan()), nil
}

// RemoveContainer implements stub.RemoveContainerInterface, for a container that never ran.
func (c *containers) RemoveContainer(_ context.Context, _ *api.PodSandbox, from *api.Container) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byID, from.GetId())
	return nil
}

// correct sends what the runtime's calls have left wrong: a limit that the kernel has ignored, a part
// that is no longer held, or the limit of a container whose pod was not known yet.
func (c *containers) correct(send func([]*api.ContainerUpdate) ([]*api.ContainerUpdate, error)) error {
	c.mu.Lock()
	for _, known := range c.byID {
		if len(known.shares) == 0 {
			known.shares = c.sharesOf(known.Container)
		}
	}
	changes := c.plan()
	plans := c.plans
	c.mu.Unlock()
	if len(changes) == 0 {
		return nil
	}
	// The runtime takes this only between its own calls, which need the lock.
	failed, err := send(updates(changes))

	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range changes {
		if known := c.byID[id]; known != nil && (err != nil || len(failed) > 0 || c.plans != plans) {
			known.sent = nil
		}
	}
	return err
}

// plan returns the limits that are to change, by container, and takes them as sent. It needs the lock.
func (c *containers) plan() map[string]Amounts {
	var ids []string
	var holders []Holder
	for _, id := range slices.Sorted(maps.Keys(c.byID)) {
		if known := c.byID[id]; len(known.shares) > 0 {
			// A container that has not started has no cgroup, and holds nothing.
			holds, _ := readAmounts(c.sysfs, known.cgroup, "dmem.current")
			ids, holders = append(ids, id), append(holders, Holder{Shares: known.shares, Holds: holds})
		}
	}
	changes := map[string]Amounts{}
	// A region that has gone with its GPU would keep the container from starting.
	for i, limit := range Divide(holders, readRegions(c.sysfs)) {
		known := c.byID[ids[i]]
		inForce, err := readAmounts(c.sysfs, known.cgroup, maxFile)
		if err != nil {
			inForce = known.sent
		}
		if len(limit) > 0 && !maps.Equal(limit, inForce) {
			changes[ids[i]], known.sent = limit, limit
		}
	}
	if len(changes) > 0 {
		c.plans++
	}
	return changes
}

func updates(changes map[string]Amounts) (all []*api.ContainerUpdate) {
	for _, id := range slices.Sorted(maps.Keys(changes)) {
		// The container may be ending, and that must not fail another's start.
		update := &api.ContainerUpdate{ContainerId: id, IgnoreFailure: true}
		update.AddLinuxUnified(maxFile, changes[id].String())
		all = append(all, update)
	}
	return all
}
