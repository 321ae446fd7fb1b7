// Package usage says what each pod of a node uses of its GPUs, which pods are idle, and which stay over
// their memory. It does no I/O.
package usage

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Device is one prepared allocation.
type Device struct {
	v1alpha2.AllocatedGpu
	// ID is the CDI ID.
	ID                  string
	ClaimUID, ClaimName string
}

// Claims holds the devices of the prepared claims.
type Claims map[types.NamespacedName][]Device

// Add adds a claim.
func (c Claims) Add(uid string, name types.NamespacedName, prepared v1alpha2.PreparedClaim) {
	for i, device := range prepared {
		c[name] = append(c[name], Device{AllocatedGpu: device, ID: cdi.ID(uid, i), ClaimUID: uid, ClaimName: name.Name})
	}
}

// AddAdmin adds the GPUs that a claim reaches with admin access, or as a monitor.
func (c Claims) AddAdmin(uid string, name types.NamespacedName, offers []string, gpus offer.Set) {
	for _, admin := range offers {
		mode := v1alpha2.Mode(names.ModeAdmin)
		if admin == names.MonitorOffer {
			mode = v1alpha2.ModeMonitor
		}
		for _, gpu := range gpus.Behind(admin) {
			c[name] = append(c[name], Device{AllocatedGpu: v1alpha2.AllocatedGpu{UID: gpu, Mode: mode}, ID: uid + "/" + gpu, ClaimUID: uid, ClaimName: name.Name})
		}
	}
}

// holdsNothing is true of admin access and monitors.
func (d Device) holdsNothing() bool {
	return d.Mode == names.ModeAdmin || d.Mode == v1alpha2.ModeMonitor
}

// Tenant is a pod that has devices.
type Tenant struct {
	UID, Namespace, Name string
	// Leaving is true once the pod is being deleted.
	Leaving bool
	// Running is true if the kubelet says that a container runs.
	Running bool
	// Started is true once the init containers are done, and the others have been started.
	Started bool
	// Containers has their IDs, which change with each restart.
	Containers []string
	Devices    []Device
}

// Tenants returns the pods that have prepared devices, by name, and whom a scan is to read.
func (c Claims) Tenants(pods []*corev1.Pod) ([]Tenant, fdinfo.Pods) {
	var tenants []Tenant
	index := fdinfo.Pods{}
	for _, pod := range pods {
		t := Tenant{UID: string(pod.UID), Namespace: pod.Namespace, Name: pod.Name, Leaving: pod.DeletionTimestamp != nil}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			t.Devices = append(t.Devices, c.OfContainer(pod, container.Name)...)
		}
		slices.SortFunc(t.Devices, func(a, b Device) int { return strings.Compare(a.ID, b.ID) })
		t.Devices = slices.Compact(t.Devices)
		t.Running = slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.State.Running != nil })
		t.Started = pod.Status.Phase == corev1.PodRunning
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if _, id, started := strings.Cut(status.ContainerID, "://"); started {
				t.Containers = append(t.Containers, id)
			}
		}
		wanted := ""
		if len(t.Devices) > 0 && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			tenants, wanted = append(tenants, t), t.UID
		}
		index[t.UID] = wanted
		// Without cgroupsPerQOS, pods have no cgroups of their own.
		for _, id := range t.Containers {
			index[id] = wanted
		}
	}
	slices.SortFunc(tenants, func(a, b Tenant) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return tenants, index
}

// Addresses returns those of the functions that the tenants have.
func Addresses(tenants []Tenant) []string {
	addresses := sets.New[string]()
	for _, tenant := range tenants {
		for _, device := range tenant.Devices {
			addresses.Insert(names.Address(device.UID))
		}
	}
	return sets.List(addresses)
}

// OfContainer returns the devices that the kubelet gives to a container. One may come twice.
func (c Claims) OfContainer(pod *corev1.Pod, name string) (devices []Device) {
	add := func(claim, request string) {
		for _, device := range c[types.NamespacedName{Namespace: pod.Namespace, Name: claim}] {
			if request == "" || device.holdsNothing() || request == resourceclaim.BaseRequestRef(device.Request) {
				devices = append(devices, device)
			}
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, used := range container.Resources.Claims {
			i := slices.IndexFunc(pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.Name == used.Name })
			if container.Name != name || i < 0 {
				continue
			}
			if claim, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); err == nil && claim != nil {
				add(*claim, used.Request)
			}
		}
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		for _, mapping := range extended.RequestMappings {
			if mapping.ContainerName == name {
				add(extended.ResourceClaimName, mapping.RequestName)
			}
		}
	}
	return devices
}
