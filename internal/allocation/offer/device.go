package offer

import (
	"cmp"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// attributes gives every offer the same keys, since a selector that meets a missing one aborts
// scheduling. The exception is the standard numaNode, which Kubernetes says to leave out where there is none.
func (f Features) attributes(l listing, health string) map[resourceapi.QualifiedName]resourceapi.DeviceAttribute {
	text := func(value string) resourceapi.DeviceAttribute {
		return resourceapi.DeviceAttribute{StringValue: &value}
	}
	flag := func(value bool) resourceapi.DeviceAttribute { return resourceapi.DeviceAttribute{BoolValue: &value} }
	number := func(value int) resourceapi.DeviceAttribute {
		return resourceapi.DeviceAttribute{IntValue: new(int64(value))}
	}

	entry, _ := catalog.Lookup(uint16(l.DeviceID))
	deviceType, pciID, subVendorID, subDeviceID := api.GpuDeviceType, l.DeviceID.String(), l.SubVendorID.String(), l.SubDeviceID.String()
	switch {
	case l.offer.Mode == v1alpha2.ModeMonitor:
		deviceType, pciID, subVendorID, subDeviceID, entry = api.MonitorAllocType, "", "", "", catalog.Entry{}
	case l.offer.Mode == v1alpha2.ModeVF || l.ParentUID != "":
		deviceType = api.VfDeviceType
	}
	_, rootBus, _ := strings.Cut(l.PCIeRoot, ":")
	mode := string(l.offer.Mode)
	if l.offer.VMOnly {
		// So that no class for containers selects it.
		mode = names.ModeVFIO
	}
	// A cgroup limit does not hold a share to its memory, and nothing bounds a budget or the system's memory.
	memoryEnforced := l.MemoryKnown && l.MemoryMiB > 0 && (isWhole(l.offer) || l.offer.Mode == v1alpha2.ModeVF)

	all := map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
		names.AttrModel:          text(entry.Model),
		names.AttrFamily:         text(entry.Family),
		names.AttrProduct:        text(entry.Product),
		names.AttrDriver:         text(l.Driver),
		names.AttrType:           text(deviceType),
		names.AttrSRIOV:          flag(deviceType == api.GpuDeviceType && l.MaxVFs > 0),
		names.AttrPCIID:          text(pciID),
		names.AttrSubVendorID:    text(subVendorID),
		names.AttrSubDeviceID:    text(subDeviceID),
		names.AttrHealth:         text(health),
		names.AttrPCIAddress:     text(names.Address(l.UID)),
		names.AttrPCIRoot:        text(rootBus),
		names.AttrMode:           text(mode),
		names.AttrDefaultMode:    text(string(f.defaultMode(l.GPU))),
		names.AttrAdminAccess:    flag(mode == names.ModeAdmin || mode == string(v1alpha2.ModeWhole) && !f.needsCounter(l.GPU)),
		names.AttrUID:            text(l.UID),
		names.AttrParentUID:      text(cmp.Or(l.ParentUID, l.UID)),
		names.AttrIntegrated:     flag(l.Integrated),
		names.AttrMemoryKnown:    flag(l.MemoryKnown),
		names.AttrVFIO:           flag(l.offer.VFIO),
		names.AttrSharedDevNum:   number(int(max(1, l.SharedDevNum))),
		names.AttrMemoryEnforced: flag(memoryEnforced),
		names.AttrDeferred:       flag(l.deferred),
		names.AttrIndex:          number(l.index),
		names.AttrVFCount:        number(l.offer.VFCount),
		names.AttrNUMANode:       number(ptr.Deref(l.NUMANode, -1)),

		deviceattribute.StandardDeviceAttributePCIBusID: text(names.Address(l.UID)),
		deviceattribute.StandardDeviceAttributePCIeRoot: text(l.PCIeRoot),
	}
	if l.NUMANode != nil {
		all[deviceattribute.StandardDeviceAttributeNUMANode] = number(*l.NUMANode)
	}
	return all
}

// monitorDevice consumes no counter, so it can be had while every GPU is in use. Where it can, it
// takes many allocations, so that a claim which is refused cannot keep out one without admin access.
func (v View) monitorDevice(gpus Set) resourceapi.Device {
	monitor := Offer{Name: names.MonitorOffer, Mode: v1alpha2.ModeMonitor}
	device := resourceapi.Device{Name: monitor.Name, Attributes: v.Features.attributes(listing{offer: monitor}, Unknown), Capacity: v.Features.capacities(monitor)}
	drivers := sets.New[string]()
	for _, gpu := range gpus {
		drivers.Insert(gpu.Driver)
	}
	device.Attributes[names.AttrDrivers] = resourceapi.DeviceAttribute{StringValue: new(strings.Join(sets.List(drivers.Intersection(sets.New("i915", "xe"))), ","))}
	if v.Features.Sharing {
		device.AllowMultipleAllocations = new(true)
	}
	return device
}

func isDivided(offer Offer) bool { return isShared(offer) || offer.Mode == v1alpha2.ModeVF }

func (f Features) capacities(offer Offer) map[resourceapi.QualifiedName]resourceapi.DeviceCapacity {
	all := map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{
		names.Memory:     capacity(offer.MemoryMiB, names.MiB, isDivided(offer)),
		names.Millicores: capacity(offer.Millicores, names.Count, isDivided(offer)),
	}
	if offer.VFCount > 0 {
		all[names.VFs] = capacity(sriov.Range{Total: uint64(offer.VFCount), Default: 1, Min: 1, Max: 1}, names.Count, true)
	}
	if shares := (sriov.Range{Total: offer.MaxShares, Default: 1, Min: 1, Max: 1, Step: 1}); shares.Total > 0 {
		// Otherwise one claim could take every share, and be charged for none.
		if f.ConsumableShares.count() > 0 {
			shares.Max = shares.Total
		}
		all[names.Shares] = capacity(shares, names.Count, true)
	}
	return all
}

func capacity(r sriov.Range, quantity func(uint64) resource.Quantity, consumable bool) resourceapi.DeviceCapacity {
	c := resourceapi.DeviceCapacity{Value: quantity(r.Total)}
	if !consumable {
		return c
	}
	c.RequestPolicy = &resourceapi.CapacityRequestPolicy{Default: new(quantity(r.Default))}
	if r.Min == r.Max {
		c.RequestPolicy.ValidValues = []resource.Quantity{quantity(r.Default)}
	} else {
		c.RequestPolicy.ValidRange = &resourceapi.CapacityRequestPolicyRange{Min: new(quantity(r.Min)), Max: new(quantity(r.Max)), Step: new(quantity(r.Step))}
		// The API server takes a default that never fits only where there is no maximum.
		if r.Default > r.Total {
			c.RequestPolicy.ValidRange.Max = nil
		}
	}
	return c
}
