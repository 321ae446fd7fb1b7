package api

import "maps"

// DeviceIsAllocated reports whether a reservation names exactly this UID. A GPU is not allocated
// through its VFs, and NewVFUID matches any VF that is made on demand.
func (g *GpuAllocationState) DeviceIsAllocated(deviceUID string) bool {
	for device := range g.allocated {
		if device.UID == deviceUID {
			return true
		}
	}
	return false
}

// GpuHasVFs reports whether an allocatable GPU has a VF that is allocatable or reserved.
func (g *GpuAllocationState) GpuHasVFs(parentUID string) bool {
	if _, listed := g.Spec.AllocatableDevices[parentUID]; !listed {
		return false
	}
	for _, device := range g.Spec.AllocatableDevices {
		if device.Type == VfDeviceType && device.ParentUID == parentUID {
			return true
		}
	}
	for device := range g.allocated {
		if device.Type == VfDeviceType && device.ParentUID == parentUID {
			return true
		}
	}
	return false
}

// UpdateAvailableAndConsumed rebuilds Available and Consumed from the spec.
//
// Available has each untainted GPU without VFs, and each VF of an untainted GPU, with its full
// totals. Consumed has what is booked of each. There, Maxvfs counts a GPU's VFs, and marks a VF as
// in use. A VF whose parent is not listed makes both maps empty.
func (g *GpuAllocationState) UpdateAvailableAndConsumed() {
	g.Available, g.Consumed = map[string]*AllocatableGpu{}, map[string]*AllocatableGpu{}
	for _, device := range g.Spec.AllocatableDevices {
		if _, listed := g.Spec.AllocatableDevices[device.ParentUID]; device.Type == VfDeviceType && !listed {
			return
		}
	}
	g.addUntainted()
	g.bookVFsOnParents()
	g.bookReservations()
}

func (g *GpuAllocationState) addUntainted() {
	for uid, device := range g.Spec.AllocatableDevices {
		gpuUID := uid
		if device.Type == VfDeviceType {
			gpuUID = device.ParentUID
		} else if device.Type != GpuDeviceType {
			continue
		}
		if _, tainted := g.Spec.TaintedDevices[gpuUID]; !tainted {
			g.Available[uid] = device.DeepCopy()
			g.Consumed[uid] = &AllocatableGpu{UID: device.UID, ParentUID: device.ParentUID, Type: device.Type}
		}
	}
}

func (g *GpuAllocationState) bookVFsOnParents() {
	for _, device := range g.Spec.AllocatableDevices {
		if parent := g.Consumed[device.ParentUID]; device.Type == VfDeviceType && parent != nil {
			delete(g.Available, device.ParentUID)
			parent.Memory += device.Memory
			parent.Millicores += device.Millicores
			parent.Maxvfs++
		}
	}
}

func (g *GpuAllocationState) bookReservations() {
	for device := range g.allocated {
		isVF := device.Type == VfDeviceType
		if isVF && device.UID == NewVFUID {
			delete(g.Available, device.ParentUID)
			maps.DeleteFunc(g.Available, func(_ string, vf *AllocatableGpu) bool {
				return vf.Type == VfDeviceType && vf.ParentUID == device.ParentUID && vf.VFIndex == device.VFIndex
			})
			continue
		}
		// A device that is tainted or gone has no entry.
		consumed := g.Consumed[device.UID]
		if consumed == nil || !isVF && device.Type != GpuDeviceType {
			continue
		}
		consumed.Memory += device.Memory
		consumed.Millicores += device.Millicores
		if isVF {
			consumed.Maxvfs++
		}
	}
}

// allocated iterates over the devices of all reservations.
func (g *GpuAllocationState) allocated(yield func(AllocatedGpu) bool) {
	for _, claim := range g.Spec.AllocatedClaims {
		for _, device := range claim.Gpus {
			if !yield(device) {
				return
			}
		}
	}
}
