package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/limits"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/usage"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	reasonNotEnforced = "MemoryNotEnforced"
	// limitInterval is about how long a container stays without its limit after the runtime's restart.
	limitInterval = 2 * time.Second
)

// enforceLimits runs only in the plugin whose turn it is.
func (e *environment) enforceLimits(ctx context.Context) {
	limits.Enforcer{
		Socket: e.NRISocket, Sysfs: e.Machine.Sysfs, Clock: e.Clock, Interval: limitInterval,
		SharesOf: e.sharesOf,
		Unbooked: func() map[string]uint64 {
			bytes := map[string]uint64{}
			for uid, mib := range e.unbookedMiB() {
				bytes[names.Address(uid)] = mib << 20
			}
			return bytes
		},
		Report: func(err error) {
			current, _ := e.read()
			message := ""
			if err != nil {
				message = fmt.Sprintf("the memory of shares is not limited: %v; enable NRI in the container runtime, and check the Helm value plugin.limits.nriSocket", err)
			}
			// One outage gives several errors.
			if err == nil || current.troubles[reasonNotEnforced] == "" {
				e.setTrouble(reasonNotEnforced, message)
			}
		},
	}.Run(ctx)
}

// sharesOf believes the runtime's CDI IDs where it gives them, and otherwise the pod's spec. A tenant
// can forge neither.
func (e *environment) sharesOf(container limits.Container) map[string]limits.Share {
	var devices []usage.Device
	if slices.ContainsFunc(container.CDIDevices, func(id string) bool { return strings.HasPrefix(id, names.Driver+"/") }) {
		for _, all := range e.preparedClaims() {
			devices = append(devices, slices.DeleteFunc(all, func(device usage.Device) bool { return !slices.Contains(container.CDIDevices, device.ID) })...)
		}
	} else if pod, _ := e.pods.Pods(container.Namespace).Get(container.Pod); hasClaims(pod) && string(pod.UID) == container.PodUID {
		devices = e.preparedClaims().OfContainer(pod, container.Name)
	}
	shares := map[string]limits.Share{}
	for _, device := range devices {
		if device.Mode == v1alpha2.ModeShared {
			shares[device.ID] = limits.Share{Address: names.Address(device.UID), Bytes: device.Memory << 20}
		}
	}
	return shares
}

// hasClaims spares all other pods the wait for the node's lock.
func hasClaims(pod *corev1.Pod) bool {
	pod = cmp.Or(pod, &corev1.Pod{})
	return len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil
}
