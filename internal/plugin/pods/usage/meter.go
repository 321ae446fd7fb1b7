package usage

import (
	"maps"
	"slices"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Meter turns successive scans into use. The zero value has seen none.
type Meter struct {
	last      time.Time
	clients   map[fdinfo.ID]counted
	engines   map[useKey]map[string]usageapi.EngineUse
	functions map[useKey]map[string]fdinfo.Engine
}

// counted is a client as last seen, with the pod that it is charged to.
type counted struct {
	pod     string
	engines map[string]fdinfo.Engine
}

// Scan is what the kernel has told at one time.
type Scan struct {
	// Pods is by UID.
	Pods map[string]fdinfo.Reading
	// Functions holds the counters of the functions that Untimed has named, by address and class.
	Functions map[string]map[string]fdinfo.Engine
	// Residency is by address.
	Residency map[string]fdinfo.Residency
}

// Untimed returns the addresses of the functions that one pod uses, with no word of its time there:
// it has them for a VM, or its clients have no counters. The function's time is then that pod's.
func Untimed(tenants []Tenant, readings map[string]fdinfo.Reading) []string {
	users, timed := map[string]int{}, map[string]bool{}
	for _, tenant := range tenants {
		open := map[string]bool{}
		for id, client := range readings[tenant.UID].Clients {
			open[id.Address], timed[id.Address] = true, timed[id.Address] || len(client.Engines) > 0
		}
		for _, use := range asked(tenant) {
			if open[use.Address] || use.isVM() {
				users[use.Address]++
			}
		}
	}
	maps.DeleteFunc(users, func(address string, pods int) bool { return pods > 1 || timed[address] })
	return slices.Sorted(maps.Keys(users))
}

// Measure returns a Use for each device of each tenant.
func (m *Meter) Measure(tenants []Tenant, scan Scan, now time.Time) []Use {
	var uses []Use
	for _, tenant := range tenants {
		uses = append(uses, asked(tenant)...)
	}
	next := Meter{
		last: now, clients: map[fdinfo.ID]counted{},
		engines: map[useKey]map[string]usageapi.EngineUse{}, functions: map[useKey]map[string]fdinfo.Engine{},
	}
	for i := range uses {
		use := &uses[i]
		reading, seen := scan.Pods[use.PodUID]
		// A pod that runs with no process in sight is hidden by a security module, or in another PID namespace.
		use.Partial = reading.Partial || reading.Silent || use.running && !seen
		busy, memoryKnown := map[string]float64{}, !use.isVM()
		for id, client := range reading.Clients {
			if _, taken := next.clients[id]; taken || id.Address != use.Address || m.staysElsewhere(id, use.PodUID, scan.Pods) {
				continue
			}
			use.Clients++
			memoryKnown = memoryKnown && client.Memory != nil
			if memoryKnown {
				use.memory = use.memory.Plus(*client.Memory)
			}
			next.clients[id] = counted{use.PodUID, advance(m.clients[id].engines, client.Engines, now.Sub(m.last), busy)}
		}
		if engines := scan.Functions[use.Address]; use.Clients > 0 || use.isVM() {
			next.functions[use.key()] = advance(m.functions[use.key()], engines, now.Sub(m.last), busy)
		}
		if memoryKnown && (use.Clients > 0 || !use.Partial) {
			use.MemoryBytes = new(use.memory.Bytes())
		}
		next.engines[use.key()] = use.addTime(m.engines[use.key()], busy, now.Sub(m.last))
	}
	*m = next
	// A monitor reaches every GPU, and is of interest only on those that it has open.
	return slices.DeleteFunc(uses, func(use Use) bool { return use.Mode == v1alpha2.ModeMonitor && use.Clients == 0 })
}

// staysElsewhere keeps a client that two pods have with the one that had it first.
func (m *Meter) staysElsewhere(id fdinfo.ID, pod string, readings map[string]fdinfo.Reading) bool {
	owner := m.clients[id].pod
	_, stillHas := readings[owner].Clients[id]
	return owner != pod && stillHas
}

// asked returns a tenant's uses with nothing measured.
func asked(tenant Tenant) (uses []Use) {
	for _, device := range tenant.Devices {
		address := names.Address(device.UID)
		// Where a pod also holds the device, it is measured and judged by that.
		if device.holdsNothing() && slices.ContainsFunc(tenant.Devices, func(d Device) bool { return d.UID == device.UID && !d.holdsNothing() }) {
			continue
		}
		i := slices.IndexFunc(uses, func(use Use) bool { return use.Address == address })
		if i < 0 {
			i, uses = len(uses), append(uses, Use{leaving: tenant.Leaving, running: tenant.Running, Use: usageapi.Use{
				Namespace: tenant.Namespace, Pod: tenant.Name, PodUID: tenant.UID,
				GPU: ledger.GPUOf(device.AllocatedGpu), Address: address, Mode: device.Mode,
			}})
		}
		use := &uses[i]
		use.devices = append(use.devices, device)
		use.AskedMillicores += device.Millicores
		use.AskedMemoryBytes += device.Memory << 20
		if slices.ContainsFunc(use.devices, isUnsized) {
			use.AskedMemoryBytes = 0
		}
		if !slices.Contains(use.Claims, device.ClaimName) {
			use.Claims = append(use.Claims, device.ClaimName)
		}
	}
	return uses
}

// isUnsized is true of a share that names no memory.
func isUnsized(device Device) bool { return device.Mode == v1alpha2.ModeShared && device.Memory == 0 }

// advance adds a client's part of each class's time to busy, and returns the counters to remember.
// A client counts from its second reading.
func advance(before, now map[string]fdinfo.Engine, elapsed time.Duration, busy map[string]float64) map[string]fdinfo.Engine {
	kept := map[string]fdinfo.Engine{}
	for class, engine := range now {
		earlier, seen := before[class]
		// A counter may step back for a while, and then catches up.
		engine.Busy = max(engine.Busy, earlier.Busy)
		kept[class] = engine
		if span := spanOf(earlier, engine, elapsed); seen && span > 0 {
			busy[class] += float64(engine.Busy-earlier.Busy) / span / float64(engine.Capacity)
		}
	}
	return kept
}

// spanOf returns the time between two readings in the counter's own unit, or 0 if its clock has started again.
func spanOf(earlier, now fdinfo.Engine, elapsed time.Duration) float64 {
	if now.InCycles {
		return float64(now.Clock - min(now.Clock, earlier.Clock))
	}
	return float64(elapsed)
}

// addTime sets the use's engines, and returns the totals to remember, which outlast the clients.
func (u *Use) addTime(before map[string]usageapi.EngineUse, busy map[string]float64, elapsed time.Duration) map[string]usageapi.EngineUse {
	totals := map[string]usageapi.EngineUse{}
	for class, engine := range before {
		totals[class] = usageapi.EngineUse{Seconds: engine.Seconds}
	}
	for class, part := range busy {
		part = min(part, 1)
		totals[class] = usageapi.EngineUse{Busy: part, Seconds: before[class].Seconds + part*elapsed.Seconds()}
	}
	if idle := u.Clients == 0 && !u.Partial && !u.isVM(); len(totals) > 0 && (idle || len(busy) > 0) {
		u.Engines = totals
	}
	return totals
}

// Use is what is reported of one pod and device, with what it takes to judge the pod.
type Use struct {
	usageapi.Use

	devices          []Device
	memory           fdinfo.Memory
	leaving, running bool
}

// Report returns a scan as the plugin serves it.
func Report(node string, scanned time.Time, uses []Use) *usageapi.Report {
	report := &usageapi.Report{Node: node, Time: scanned, Uses: make([]usageapi.Use, len(uses))}
	for i, use := range uses {
		report.Uses[i] = use.Use
	}
	return report
}

// useKey names a Use from one scan to the next.
type useKey struct{ pod, address string }

func (u Use) key() useKey { return useKey{u.PodUID, u.Address} }

func (u Use) isVM() bool { return u.devices[0].VFIO }
