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
func (c *Connection) Connect(ctx context.Context) {
	_ = c.retry(ctx, func(ctx context.Context) error {
		found, err := probe(ctx, c.Client, c.NodeName, c.Features)
		if err == nil {
			c.info.Update(func(info **Info) { *info = &found })
		}
		return err
	})
}

// Await waits for Connect.
func (c *Connection) Await(ctx context.Context) error {
	return c.info.Await(ctx, func(info *Info) bool { return info != nil })
}

// Info returns what Connect has found, once Await has succeeded.
func (c *Connection) Info() Info { return *c.info.Get() }

// Err says why the last try has failed, if it has.
func (c *Connection) Err() error { return c.err.Get() }

// Retry waits for Connect, and then repeats a step of the start until it succeeds or ctx ends.
func (c *Connection) Retry(ctx context.Context, step func(context.Context) error) error {
	if err := c.Await(ctx); err != nil {
		return err
	}
	return c.retry(ctx, step)
}

// retry goes on whatever the error: a restart would fix none, and a crash loop delays the recovery by minutes.
func (c *Connection) retry(ctx context.Context, step func(context.Context) error) error {
	for delay := FirstRetry; ; delay = min(2*delay, LastRetry) {
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		err := step(try)
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c.err.Update(func(last *error) { *last = err })
		if err == nil {
			return nil
		}
		klog.FromContext(ctx).Error(err, "Waiting for the API server")
		if err := async.Pause(ctx, c.Clock, delay); err != nil {
			return err
		}
	}
}

// sharingSince is the first release whose scheduler counts shared devices with counters correctly.
const sharingSince = "1.36.4"

// probe finds out by a dry run which fields the API server would strip. It does so silently,
// and offers without their counters would overlap.
func probe(ctx context.Context, client kubernetes.Interface, nodeName string, features offer.Features) (Info, error) {
	self, err := client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return Info{}, fmt.Errorf("get node: %w", err)
	}
	server, err := client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return Info{}, fmt.Errorf("get the API server's version: %w", err)
	}
	running, err := version.ParseGeneric(server.GitVersion)
	if err != nil {
		return Info{}, fmt.Errorf("read the API server's version: %w", err)
	}
	recent := running.AtLeast(version.MustParseGeneric(sharingSince))

	device := resourceapi.Device{Name: "probe", Taints: []resourceapi.DeviceTaint{{Key: "probe", Effect: resourceapi.DeviceTaintEffectNoSchedule}}}
	if recent {
		device.AllowMultipleAllocations = new(true)
		device.ConsumesCounters = []resourceapi.DeviceCounterConsumption{{CounterSet: "probe", Counters: map[string]resourceapi.Counter{"probe": {Value: names.Count(1)}}}}
	}
	slice, err := client.ResourceV1().ResourceSlices().Create(ctx, &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"},
		Spec: resourceapi.ResourceSliceSpec{
			Driver: names.Driver, NodeName: &nodeName, Devices: []resourceapi.Device{device},
			Pool: resourceapi.ResourcePool{Name: nodeName, ResourceSliceCount: 2},
		},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return Info{}, fmt.Errorf("try a ResourceSlice in a dry run: %w", err)
	}

	kept := slice.Spec.Devices[0]
	info := Info{NodeUID: self.UID, Features: features}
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
	return info, nil
}
