package limits

import (
	"context"
	"maps"

	"github.com/containerd/nri/pkg/api"
	"k8s.io/klog/v2"
)

// maxRefusals is how often in a row a runtime may refuse a container's limit before it is left alone.
const maxRefusals = 3

// send is the runtime's call that updates containers. It returns those that failed.
type send func([]*api.ContainerUpdate) ([]*api.ContainerUpdate, error)

// correct gives each container the limit that it should have, unless it has it.
func (e Enforcer) correct(ctx context.Context, running []*container, send send) {
	var limited []*container
	var holders []Holder
	for _, c := range running {
		if len(c.shares) == 0 {
			// Its pod may not have been known before.
			c.shares = e.SharesOf(c.Container)
		}
		if len(c.shares) > 0 {
			holds, _ := readAmounts(e.Sysfs, c.cgroup, "dmem.current")
			limited, holders = append(limited, c), append(holders, Holder{Shares: c.shares, Holds: holds})
		}
	}
	if len(holders) == 0 {
		return
	}
	for i, limit := range Divide(holders, readRegions(e.Sysfs), e.Unbooked()) {
		c := limited[i]
		// The kernel may have ignored a limit that the runtime took.
		inForce, err := readAmounts(e.Sysfs, c.cgroup, maxFile)
		if err != nil {
			inForce = c.sent
		}
		if len(limit) == 0 || maps.Equal(limit, inForce) || c.refusals >= maxRefusals || ctx.Err() != nil {
			continue
		}
		// With several in one call, a failure would not say whose it is.
		update := &api.ContainerUpdate{ContainerId: c.id}
		update.AddLinuxUnified(maxFile, limit.String())
		if failed, err := send([]*api.ContainerUpdate{update}); err == nil && len(failed) == 0 {
			c.sent, c.refusals = limit, 0
		} else if c.refusals++; c.refusals == maxRefusals {
			klog.FromContext(ctx).Error(err, "The runtime takes no memory limit for a container", "pod", klog.KRef(c.Namespace, c.Pod), "container", c.Name)
		}
	}
}
