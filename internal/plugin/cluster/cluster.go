// Package cluster waits for the API server, and finds out what it supports.
package cluster

import (
	"context"
	"fmt"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
)

const (
	// tryTimeout ends a try that gets no answer at all.
	tryTimeout = 30 * time.Second
	// FirstRetry is the pause after a first failure.
	FirstRetry = 100 * time.Millisecond
	// LastRetry is about how long the plugin takes to notice that the API server is back.
	LastRetry = 5 * time.Second
)

// Info is what a plugin must know of its cluster.
type Info struct {
	// NodeUID is empty while the Node does not exist.
	NodeUID  types.UID
	Features offer.Features
	// WhyNoSharing is empty if shares and VFs work.
	WhyNoSharing string
}

// Connection is a starting plugin's contact with the API server.
type Connection struct {
	Client   kubernetes.Interface
	Clock    clock.Clock
	NodeName string
	// Features has those that the admin chooses. Connect adds the cluster's.
	Features offer.Features

	info async.Value[*Info]
	err  async.Value[error]
}

// Connect returns once the API server has answered, or ctx has ended. It changes nothing.
func (c *Connection) Connect(ctx context.Context) { _ = c.Retry(ctx, c.probe) }

// Await waits for Connect.
func (c *Connection) Await(ctx context.Context) error {
	return c.info.Await(ctx, func(info *Info) bool { return info != nil })
}

// Info returns what Connect has found, once Await has succeeded.
func (c *Connection) Info() Info { return *c.info.Get() }

// Err says why the last try has failed, if it has.
func (c *Connection) Err() error { return c.err.Get() }

// Retry repeats a step of the start until it succeeds or ctx ends, whatever the error: a restart would
// fix none, and a crash loop delays the recovery by minutes.
func (c *Connection) Retry(ctx context.Context, step func(context.Context) error) error {
	for delay := FirstRetry; ctx.Err() == nil; delay = min(2*delay, LastRetry) {
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		err := step(try)
		cancel()
		if ctx.Err() != nil {
			break
		}
		c.err.Set(err)
		if err == nil {
			return nil
		}
		klog.FromContext(ctx).Error(err, "Waiting for the API server")
		_ = async.Pause(ctx, c.Clock, delay)
	}
	return context.Cause(ctx)
}

// sharingSince is the first release whose scheduler counts shared devices with counters correctly.
const sharingSince = "1.36.4"

// probe finds out by a dry run which fields the API server would strip. It does so silently,
// and offers without their counters would overlap.
func (c *Connection) probe(ctx context.Context) error {
	self, err := c.Client.CoreV1().Nodes().Get(ctx, c.NodeName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("get node: %w", err)
	}
	server, err := c.Client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return fmt.Errorf("get the API server's version: %w", err)
	}
	running, err := version.ParseGeneric(server.GitVersion)
	if err != nil {
		return fmt.Errorf("read the API server's version: %w", err)
	}
	recent := running.AtLeast(version.MustParseGeneric(sharingSince))

	device := resourceapi.Device{Name: "probe", Taints: []resourceapi.DeviceTaint{{Key: "probe", Effect: resourceapi.DeviceTaintEffectNoSchedule}}}
	if recent {
		device.AllowMultipleAllocations = new(true)
		device.ConsumesCounters = []resourceapi.DeviceCounterConsumption{{CounterSet: "probe", Counters: map[string]resourceapi.Counter{"probe": {Value: names.Count(1)}}}}
	}
	slice, err := c.Client.ResourceV1().ResourceSlices().Create(ctx, &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"},
		Spec: resourceapi.ResourceSliceSpec{
			Driver: names.Driver, NodeName: &c.NodeName, Devices: []resourceapi.Device{device},
			Pool: resourceapi.ResourcePool{Name: c.NodeName, ResourceSliceCount: 2},
		},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fmt.Errorf("try a ResourceSlice in a dry run: %w", err)
	}

	kept := slice.Spec.Devices[0]
	info := Info{NodeUID: self.UID, Features: c.Features}
	switch {
	case !recent:
		info.WhyNoSharing = fmt.Sprintf("they need Kubernetes %s or later, and this is %s", sharingSince, running)
	case kept.AllowMultipleAllocations == nil:
		info.WhyNoSharing = "the feature gate DRAConsumableCapacity is off"
	case len(kept.ConsumesCounters) == 0:
		info.WhyNoSharing = "the feature gate DRAPartitionableDevices is off"
	case len(kept.Taints) == 0:
		// An offer could then not be retired safely.
		info.WhyNoSharing = "the feature gate DRADeviceTaints is off"
	}
	info.Features.Sharing, info.Features.Taints = info.WhyNoSharing == "", len(kept.Taints) > 0
	c.info.Set(&info)
	return nil
}
