package pods

import (
	"context"
	"io/fs"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/pods/limits"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/pods/usage"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// limitInterval is about how long a container stays without its limit after the runtime's restart.
const limitInterval = 2 * time.Second

// Limiter limits the memory of the containers that have shares.
type Limiter struct {
	Pods      *Cache
	Claims    Claims
	NRISocket string
	Sysfs     fs.FS
	Clock     clock.Clock
	SetFault  func(condition, message string)
}

// Run works until ctx ends. Only the plugin that holds the lock may call it.
func (l Limiter) Run(ctx context.Context) {
	failing := false
	limits.Enforcer{
		Socket: l.NRISocket, Sysfs: l.Sysfs, Clock: l.Clock, Interval: limitInterval, SharesOf: l.sharesOf,
		Unbooked: func() map[string]uint64 {
			bytes := map[string]uint64{}
			for uid, mib := range l.Claims.unbookedMiB() {
				bytes[names.Address(uid)] = mib << 20
			}
			return bytes
		},
		// One outage gives several errors, of which the first is shown.
		Report: func(err error) {
			if err == nil {
				l.SetFault(v1alpha2.ConditionMemoryNotEnforced, "")
			} else if !failing {
				l.SetFault(v1alpha2.ConditionMemoryNotEnforced, "the memory of shares is not limited: "+err.Error())
			}
			failing = err != nil
		},
	}.Run(ctx)
}

// sharesOf believes the runtime's CDI IDs where it gives them, and otherwise the pod's spec. A tenant
// can forge neither.
func (l Limiter) sharesOf(container limits.Container) map[string]limits.Share {
	var devices []usage.Device
	if slices.ContainsFunc(container.CDIDevices, func(id string) bool { return strings.HasPrefix(id, names.Driver+"/") }) {
		for _, all := range l.Claims.prepared() {
			devices = append(devices, slices.DeleteFunc(all, func(device usage.Device) bool { return !slices.Contains(container.CDIDevices, device.ID) })...)
		}
	} else if pod, _ := l.Pods.lister.Pods(container.Namespace).Get(container.Pod); hasClaims(pod) && string(pod.UID) == container.PodUID {
		devices = l.Claims.prepared().OfContainer(pod, container.Name)
	}
	shares := map[string]limits.Share{}
	for _, device := range devices {
		if device.Mode == v1alpha2.ModeShared {
			shares[device.ID] = limits.Share{Address: names.Address(device.UID), Bytes: device.Memory << 20}
		}
	}
	return shares
}
