package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
)

const (
	// idleBelow is the part of one engine's time that still counts as no work: 1.5 ms in 15 s. It is so
	// low that a service which answers one small request is at work.
	idleBelow = 0.0001
	// maxIdlePods is above the pods that a kubelet usually runs.
	maxIdlePods = 256
)

// activity is what a pod did between two scans. Of two, the greater holds.
type activity int

const (
	idle activity = iota
	unmeasured
	working
)

// IdleTracker works out since when each pod has been idle: measured all along, with no work on any of
// its GPUs. The zero value has seen no scan.
type IdleTracker struct {
	last    time.Time
	scan    Scan
	tenants map[string]Tenant
	since   map[string]time.Time
}

// Note sets IdleSince and Working in the uses. A scan that comes more than maxGap after the last starts all times again.
func (t *IdleTracker) Note(uses []Use, tenants []Tenant, scan Scan, now time.Time, maxGap time.Duration) {
	// Only the wall clock shows that the machine has slept, and it is the one that others compare with.
	now = now.Round(0)
	gap := now.Sub(t.last)
	next := IdleTracker{last: now, scan: scan, tenants: map[string]Tenant{}, since: map[string]time.Time{}}
	activities, unexplained := map[string]activity{}, t.unexplained(scan, gap)
	for _, tenant := range tenants {
		next.tenants[tenant.UID] = tenant
		activities[tenant.UID] = unmeasured
		if gap > 0 && gap <= maxGap {
			activities[tenant.UID] = t.activityOf(tenant, scan, gap, unexplained)
		}
		if activities[tenant.UID] == idle {
			next.since[tenant.UID] = cmp.Or(t.since[tenant.UID], t.last)
		}
	}
	*t = next
	for i := range uses {
		use := &uses[i]
		use.IdleSince, use.Working = t.since[use.PodUID], activities[use.PodUID] == working
	}
}

// unexplained returns the addresses of the GPUs that have not rested since the last scan, although no pod's counter
// shows work there. Some kernels count a context's time only once it leaves its engine, which can take hours.
func (t *IdleTracker) unexplained(scan Scan, elapsed time.Duration) sets.Set[string] {
	addresses := sets.New[string]()
	for address, residency := range scan.Residency {
		if residency.NeverRested(t.scan.Residency[address]) {
			addresses.Insert(address)
		}
	}
	for uid, reading := range scan.Pods {
		for id, client := range reading.Clients {
			if between(t.scan.Pods[uid].Clients[id].Engines, client.Engines, elapsed) == working {
				addresses.Delete(id.Address)
			}
		}
	}
	return addresses
}

// activityOf goes by all that the pod has open, also what is charged to another pod.
func (t *IdleTracker) activityOf(tenant Tenant, scan Scan, elapsed time.Duration, unexplained sets.Set[string]) (did activity) {
	earlier, before, now := t.tenants[tenant.UID], t.scan.Pods[tenant.UID], scan.Pods[tenant.UID]
	// A client or a container that has come or gone may have worked unseen.
	if !inSight(earlier, t.scan) || !inSight(tenant, scan) || len(before.Clients) != len(now.Clients) || !slices.Equal(earlier.Containers, tenant.Containers) {
		did = unmeasured
	}
	for id, client := range now.Clients {
		was, known := before.Clients[id]
		switch {
		case !known || unexplained.Has(id.Address):
			did = max(did, unmeasured)
		case len(client.Engines) == 0:
			did = max(did, between(t.scan.Functions[id.Address], scan.Functions[id.Address], elapsed))
		default:
			did = max(did, between(was.Engines, client.Engines, elapsed))
		}
	}
	return did
}

// inSight reports whether a scan shows all that a pod does with its GPUs. It cannot look into a VM.
func inSight(tenant Tenant, scan Scan) bool {
	reading, seen := scan.Pods[tenant.UID]
	hasVM := slices.ContainsFunc(tenant.Devices, func(device Device) bool { return device.VFIO })
	return tenant.Started && tenant.Running && seen && !reading.Partial && !reading.Silent && !hasVM
}

// between compares two readings of the same counters.
func between(before, now map[string]fdinfo.Engine, elapsed time.Duration) (did activity) {
	if len(now) == 0 || len(before) != len(now) {
		return unmeasured
	}
	for class, engine := range now {
		earlier, seen := before[class]
		switch span := spanOf(earlier, engine, elapsed); {
		case !seen || engine.Busy < earlier.Busy:
			did = max(did, unmeasured)
		// A counter that stands still is idle even if the GPU's clock has started again, as it may after saving power.
		case float64(engine.Busy-earlier.Busy) > idleBelow*span:
			did = working
		}
	}
	return did
}

// IdleFor returns the pods that had been idle for some time at the last scan, by UID. If they are too
// many, it keeps those that have been for longest.
func (t *IdleTracker) IdleFor(least time.Duration) map[string]metav1.Time {
	uids := slices.SortedFunc(maps.Keys(t.since), func(a, b string) int { return cmp.Or(t.since[a].Compare(t.since[b]), cmp.Compare(a, b)) })
	pods := map[string]metav1.Time{}
	for _, uid := range uids[:min(len(uids), maxIdlePods)] {
		if since := t.since[uid]; t.last.Sub(since) >= least {
			// The API server keeps whole seconds, and a time that came back changed would be written again and again.
			pods[uid] = metav1.NewTime(since.Add(time.Second - 1).Truncate(time.Second))
		}
	}
	return pods
}
