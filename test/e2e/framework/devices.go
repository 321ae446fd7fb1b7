//go:build e2e

package framework

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// Device is what a test expects a container to have. Fields left zero can have any value.
type Device struct {
	Mode                  v1alpha2.Mode
	GPU                   GPU
	MemoryMiB, Millicores uint64
}

func (d Device) matches(held v1alpha2.AllocatedGpu) bool {
	return d.Mode == held.Mode && (d.GPU.UID == "" || d.GPU.UID == ledger.GPUOf(held)) &&
		(d.MemoryMiB == 0 || d.MemoryMiB == held.Memory) && (d.Millicores == 0 || d.Millicores == held.Millicores)
}

// Holding is what a container has, by the node's GpuAllocationState.
type Holding struct {
	ClaimUIDs []string
	// Devices has, for a monitor, an entry with ModeMonitor for each GPU that it sees.
	Devices []v1alpha2.AllocatedGpu
}

// Expect waits until a pod's only container runs with exactly these devices. See [Pod.Inspect].
func (p *Pod) Expect(devices ...Device) Holding {
	p.f.t.Helper()
	return p.ExpectIn("main", devices...)
}

// ExpectIn is Expect for one container of several.
func (p *Pod) ExpectIn(container string, devices ...Device) Holding {
	p.f.t.Helper()
	holding := p.Inspect(container)
	unexpected := slices.Clone(holding.Devices)
	for _, device := range devices {
		i := slices.IndexFunc(unexpected, device.matches)
		if i < 0 {
			p.f.t.Fatalf("Pod %s lacks %+v; it has %+v", p.Name, device, holding.Devices)
		}
		unexpected = slices.Delete(unexpected, i, i+1)
	}
	p.f.Must(Differ("further devices of pod "+p.Name, nil, unexpected))
	return holding
}

// ExpectMonitor waits until a pod's only container sees every GPU of the node, and holds none.
func (p *Pod) ExpectMonitor() {
	p.f.t.Helper()
	var devices []Device
	for _, gpu := range monitored(p.f.State()) {
		devices = append(devices, Device{Mode: v1alpha2.ModeMonitor, GPU: GPU{UID: gpu.UID}})
	}
	p.Expect(devices...)
}

// Inspect waits until a container runs and all parties agree on what it has: the claims' allocations,
// the reservations, the prepared claims, the container's device nodes, links and environment and,
// on the local cluster, the CDI files and the simulator.
func (p *Pod) Inspect(container string) (holding Holding) {
	f := p.f
	f.t.Helper()
	pod := p.AwaitRunning()
	f.Eventually("the GpuAllocationState to show the claims of pod "+p.Name, func() (err error) {
		holding, err = f.holding(pod, container)
		return err
	})
	var functions []function
	f.Eventually("discovery to find the devices of pod "+p.Name, func() (err error) {
		functions, err = f.locate(holding.Devices)
		return err
	})
	seen, err := p.Exec(container, viewScript)
	f.Must(err)
	f.Must(checkView(p.Name+"/"+container, seen, functions))
	if f.local {
		f.Must(f.checkCDIFiles(holding.ClaimUIDs))
		f.Eventually("the simulator to agree", func() error { return f.checkTenant(p.Name, functions) })
	}
	return holding
}

func (c *Cluster) holding(pod *corev1.Pod, container string) (Holding, error) {
	var holding Holding
	state, err := c.state()
	if err != nil {
		return holding, err
	}
	for _, name := range claimNames(pod, container) {
		claim, err := c.Core.ResourceV1().ResourceClaims(pod.Namespace).Get(c.Ctx, name, metav1.GetOptions{})
		if err != nil {
			return holding, err
		}
		devices, err := devicesOf(claim, state.Spec)
		if err != nil {
			return holding, fmt.Errorf("claim %s: %w", name, err)
		}
		holding.ClaimUIDs, holding.Devices = append(holding.ClaimUIDs, string(claim.UID)), append(holding.Devices, devices...)
	}
	if len(holding.Devices) == 0 {
		return holding, fmt.Errorf("container %s has no GPU", container)
	}
	return holding, nil
}

func claimNames(pod *corev1.Pod, container string) []string {
	byAlias := map[string]*string{}
	for _, claim := range pod.Spec.ResourceClaims {
		byAlias[claim.Name] = claim.ResourceClaimName
	}
	for _, generated := range pod.Status.ResourceClaimStatuses {
		byAlias[generated.Name] = generated.ResourceClaimName
	}
	var found []string
	for _, c := range pod.Spec.Containers {
		for _, claim := range c.Resources.Claims {
			if c.Name == container {
				found = append(found, ptr.Deref(byAlias[claim.Name], ""))
			}
		}
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		found = append(found, status.ResourceClaimName)
	}
	return found
}

func devicesOf(claim *resourceapi.ResourceClaim, state v1alpha2.GpuAllocationStateSpec) ([]v1alpha2.AllocatedGpu, error) {
	reservation, isReserved := state.AllocatedClaims[string(claim.UID)]
	prepared, isPrepared := state.PreparedClaims[string(claim.UID)]
	if !isReserved || !isPrepared {
		return nil, fmt.Errorf("reserved: %t, prepared: %t", isReserved, isPrepared)
	}
	devices := slices.Clone(prepared)
	var allocatedOffers, preparedOffers []string
	for _, device := range prepared {
		preparedOffers = append(preparedOffers, device.Offer)
	}
	for _, result := range ledger.Results(claim) {
		if !ptr.Deref(result.AdminAccess, false) && result.Device != names.MonitorOffer {
			allocatedOffers = append(allocatedOffers, result.Device)
			continue
		}
		for _, gpu := range monitored(state) {
			if result.Device == names.MonitorOffer || strings.HasPrefix(result.Device, names.Device(gpu.UID)) {
				devices = append(devices, v1alpha2.AllocatedGpu{Mode: v1alpha2.ModeMonitor, UID: gpu.UID, Memory: gpu.Memory, Millicores: gpu.Millicores})
			}
		}
	}
	return devices, errors.Join(Differ("prepared offers", allocatedOffers, preparedOffers), Differ("reservation", ledger.AsReserved(prepared), reservation.Gpus))
}

// monitored returns all devices but the VFs that were made for claims.
func monitored(state v1alpha2.GpuAllocationStateSpec) []v1alpha2.AllocatableGpu {
	return slices.DeleteFunc(slices.Collect(maps.Values(state.AllocatableDevices)), func(gpu v1alpha2.AllocatableGpu) bool {
		return gpu.Type == api.VfDeviceType && len(gpu.Offers) == 0
	})
}
