package observer

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const node = "node-1"

// world is a sound node that has been observed once: a GPU in each mode, and an idle one.
type world struct {
	*Observer
	now                          time.Time
	machine                      sim.Status
	whole, shared, divided, idle *sim.GPUStatus
	objects                      *Objects
	records                      Records
	planner                      PlannerRecords
}

func newWorld() *world {
	w := &world{
		Observer: New(), now: time.Unix(1e9, 0), machine: sim.Status{BootID: "first"},
		objects: &Objects{Pods: map[string]*corev1.Pod{}, Claims: map[string]*resourceapi.ResourceClaim{}},
		records: Records{
			State: &v1alpha2.GpuAllocationState{Status: "Ready", Spec: v1alpha2.GpuAllocationStateSpec{
				AllocatedClaims: v1alpha2.AllocatedClaims{}, PreparedClaims: v1alpha2.PreparedClaims{},
			}},
			Checkpoint: sets.New[string](), CDI: sets.New[string](),
			Offers: []resourceapi.Device{{Name: "monitor"}}, OffersAtStart: sets.New("monitor"),
		},
	}
	for _, bus := range []string{"03", "04", "05", "06"} {
		w.machine.GPUs = append(w.machine.GPUs, sim.GPUStatus{Address: "0000:" + bus + ":00.0", MemoryMiB: 1000, Driver: "xe"})
	}
	w.whole, w.shared, w.divided, w.idle = &w.machine.GPUs[0], &w.machine.GPUs[1], &w.machine.GPUs[2], &w.machine.GPUs[3]
	w.whole.Tenants = []string{w.pod("whole", w.whole, Want{Mode: Whole})}
	w.shared.Tenants = []string{w.pod("share", w.shared, Want{Mode: Share, MemoryMiB: 600, Millicores: 600, NamedClaim: "team-share"})}
	w.divided.NumVFs, w.divided.VFs = 2, []sim.VFStatus{
		{Index: 0, Address: "0000:05:00.1", Driver: "xe", MemoryMiB: 400, Dirty: true, Tenants: []string{w.pod("vf", w.divided, teamVF)}},
		{Index: 1, Address: "0000:05:00.2"},
	}
	w.machine.Leftovers = []string{"0000:05:00.0 vf1 is enabled"}
	w.look()
	return w
}

var teamVF = Want{Mode: VF, MemoryMiB: 400, Millicores: 600, NamedClaim: "team-vf"}

// pod adds a running pod whose claim is allocated on a GPU and known to the driver.
func (w *world) pod(name string, gpu *sim.GPUStatus, want Want) string {
	want.Count = 1
	w.Expect(name, want)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(w.now)}}
	pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning
	claim := want.NamedClaim
	if claim == "" {
		claim = name + "-gpu"
		pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{ResourceClaimName: &claim}}
	} else {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: &claim}}
	}
	w.objects.Pods[name] = pod
	w.allocate(claim, gpu)
	w.records.State.Spec.AllocatedClaims[claim], w.records.State.Spec.PreparedClaims[claim] = v1alpha2.AllocatedClaim{}, nil
	w.records.Checkpoint.Insert(claim)
	w.records.CDI.Insert(claim)
	return name
}

func (w *world) allocate(name string, gpu *sim.GPUStatus) {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name)}}
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
		Results: []resourceapi.DeviceRequestAllocationResult{{Pool: node, Device: strings.NewReplacer(":", "-", ".", "-").Replace(gpu.Address) + "-0xe211"}},
	}}
	w.objects.Claims[name] = claim
}

func (w *world) sample() Sample {
	return Sample{At: w.now, Machines: map[string]sim.Status{node: w.machine}, Objects: w.objects}
}

func (w *world) look() {
	w.now = w.now.Add(time.Second)
	w.Observe(w.sample())
}

func (w *world) evict(pod string) { w.objects.Pods[pod].DeletionTimestamp = &metav1.Time{Time: w.now} }

// leaveData has a new pod find data of some others on the first VF.
func (w *world) leaveData(writers string) {
	w.machine.Violations = append(w.machine.Violations, sim.Violation{
		Kind: sim.OpenedWhileDirty, Address: w.divided.VFs[0].Address, Detail: "later can read data of " + writers,
	})
	w.Expect("later", Want{})
}

func (w *world) violate(kind sim.ViolationKind, detail string) {
	w.machine.Violations = append(w.machine.Violations, sim.Violation{Kind: kind, Detail: detail})
}

func (w *world) passVFTo(want Want) {
	w.Deleting("vf", false, w.now)
	w.divided.VFs[0].Tenants = []string{w.pod("next", w.divided, want)}
}

func (w *world) useSecondVF(memoryMiB int, want Want) {
	vf := &w.divided.VFs[1]
	vf.MemoryMiB, vf.Driver, vf.Tenants = memoryMiB, "xe", []string{w.pod("next", w.divided, want)}
}

func (w *world) join(gpu *sim.GPUStatus, want Want) {
	gpu.Tenants = append(gpu.Tenants, w.pod("next", gpu, want))
}

func TestObserve(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*world)
		// want is 0 for no breach.
		want Invariant
		says string
	}{
		"nothing changes":                  {change: func(*world) {}},
		"a share that just fits":           {change: func(w *world) { w.join(w.shared, Want{Mode: Share, MemoryMiB: 400, Millicores: 400}) }},
		"a VF that just fits":              {change: func(w *world) { w.useSecondVF(600, Want{Mode: Any, MemoryMiB: 600, Millicores: 400}) }},
		"a named share is counted once":    {change: func(w *world) { w.join(w.shared, w.wants["share"]) }},
		"a GPU has VFs and a tenant":       {func(w *world) { w.join(w.divided, Want{Mode: Whole}) }, Exclusive, "undivided"},
		"a whole GPU has a share too":      {func(w *world) { w.join(w.whole, Want{Mode: Share}) }, Exclusive, "whole, but"},
		"shares have too much memory":      {func(w *world) { w.join(w.shared, Want{Mode: Share, MemoryMiB: 401}) }, Exclusive, "1001 MiB"},
		"shares have too much time":        {func(w *world) { w.join(w.shared, Want{Mode: Share, Millicores: 401}) }, Exclusive, "1001 millicores"},
		"VFs have too much memory":         {func(w *world) { w.useSecondVF(601, Want{Mode: VF}) }, Exclusive, "1001 MiB"},
		"VFs have too much time":           {func(w *world) { w.useSecondVF(1, Want{Mode: VF, Millicores: 401}) }, Exclusive, "1001 millicores"},
		"a VF is too small":                {func(w *world) { w.useSecondVF(99, Want{Mode: VF, MemoryMiB: 100}) }, Exclusive, "with 99 MiB"},
		"a VF stands in for a whole GPU":   {func(w *world) { w.useSecondVF(1, Want{Mode: Whole}) }, Exclusive, "has VF 1"},
		"a VM's VF is not on VFIO":         {func(w *world) { w.useSecondVF(1, Want{Mode: VF, VFIO: true}) }, Exclusive, "on xe"},
		"a whole GPU stands in for a VF":   {func(w *world) { w.join(w.idle, Want{Mode: VF}) }, Exclusive, "asked for"},
		"a VM's GPU is not on VFIO":        {func(w *world) { w.join(w.idle, Want{Mode: Whole, VFIO: true}) }, Exclusive, "on xe"},
		"an unknown tenant":                {func(w *world) { w.idle.Tenants = []string{"stranger"} }, Exclusive, "asked for 0"},
		"a pod has a device too many":      {func(w *world) { w.allocate("whole-gpu", w.idle); w.idle.Tenants = w.whole.Tenants }, Exclusive, "asked for 1"},
		"a pod is on a GPU not its own":    {func(w *world) { w.idle.Tenants = []string{w.pod("next", w.whole, Want{Mode: Whole})} }, Exclusive, "never allocated"},
		"the kernel sees VFs under a user": {func(w *world) { w.violate(sim.EnabledWhilePFOpen, "") }, Exclusive, "enabled-while-pf-open"},
		"a VF has two claims": {func(w *world) {
			w.divided.VFs[0].Tenants = []string{"vf", w.pod("next", w.divided, Want{Mode: VF})}
		}, Exclusive, "is used by"},

		"a pod loses its GPU":              {func(w *world) { w.whole.Tenants = nil }, Undisturbed, "has lost"},
		"a pod loses its VF":               {func(w *world) { w.divided.VFs = nil }, Undisturbed, "has lost 0000:05:00.1"},
		"a pod is evicted":                 {func(w *world) { w.evict("whole") }, Undisturbed, "evicted"},
		"a pod is gone":                    {func(w *world) { delete(w.objects.Pods, "whole") }, Undisturbed, "evicted"},
		"the kernel sees a reset in use":   {func(w *world) { w.violate(sim.ResetWhileOpen, "") }, Undisturbed, "reset-while-open"},
		"a deleted pod lets go":            {change: func(w *world) { w.Deleting("whole", false, w.now); w.evict("whole"); w.whole.Tenants = nil }},
		"a reboot takes a GPU":             {change: func(w *world) { w.Rebooting(node, w.machine); w.whole.Tenants = nil }},
		"a fault takes a GPU":              {change: func(w *world) { w.Damaging(node, w.whole.Address); w.whole.Tenants = nil }},
		"a dead GPU evicts":                {change: func(w *world) { w.Damaging(node, w.whole.Address)(w.now); w.evict("whole") }},
		"an abandoned claim evicts":        {change: func(w *world) { w.Deleting(w.pod("next", w.divided, teamVF), true, w.now); w.evict("vf") }},
		"a machine does not answer":        {change: func(w *world) { w.Observe(Sample{At: w.now, Objects: w.objects}) }},
		"the kubelet's death is no excuse": {func(w *world) { w.KillingKubelet(node, w.now); w.whole.Tenants = nil }, Undisturbed, "has lost"},
		"unless it cancels a start": {change: func(w *world) {
			w.join(w.idle, Want{Mode: Whole})
			w.objects.Pods["next"].Status.Phase = corev1.PodPending
			w.look()
			w.KillingKubelet(node, w.now)
			w.idle.Tenants = nil
		}},
		"a node's number passes on after an unbind": {change: func(w *world) {
			w.Damaging(node, w.divided.Address)
			w.divided.VFs, w.idle.Tenants = nil, []string{"vf"}
		}},
		"a pod that starts as a stray holds nothing": {change: func(w *world) {
			stray := w.pod("next", w.idle, Want{Mode: Whole})
			w.Damaging(node, w.idle.Address)
			w.divided.VFs[1].Tenants = []string{stray}
			w.look()
			w.divided.VFs[1].Tenants = nil
		}},
		"one that starts on its own repaired GPU does": {func(w *world) {
			next := w.pod("next", w.idle, Want{Mode: Whole})
			w.Damaging(node, w.idle.Address)(w.now)
			w.now = w.now.Add(20 * time.Second)
			w.idle.Tenants = []string{next}
			w.look()
			w.idle.Tenants = nil
		}, Undisturbed, "has lost"},
		"a stray leaves data on another's VF": {func(w *world) {
			w.Damaging(node, w.whole.Address)
			w.leaveData("whole")
		}, Scrubbed, "opened-while-dirty"},
		"a dead GPU does not excuse its own tenant's data": {func(w *world) {
			w.Damaging(node, w.divided.Address)
			w.leaveData("vf")
		}, Scrubbed, "opened-while-dirty"},
		"another GPU's unbind excuses no stray": {func(w *world) {
			w.Damaging(node, w.shared.Address)
			w.join(w.idle, Want{Mode: VF})
		}, Exclusive, "asked for"},
		"a claim that was left in order is no excuse": {func(w *world) {
			w.Deleting(w.pod("next", w.divided, teamVF), false, w.now)
			w.evict("vf")
		}, Undisturbed, "evicted"},
		"another GPU's fault is no excuse": {func(w *world) { w.Damaging(node, w.idle.Address); w.whole.Tenants = nil }, Undisturbed, "has lost"},
		"an earlier fault is no excuse": {func(w *world) {
			w.Damaging(node, w.whole.Address)(w.now.Add(-time.Second))
			w.whole.Tenants = nil
		}, Undisturbed, "has lost"},
		"a fault long ago does not evict": {func(w *world) {
			w.Damaging(node, w.whole.Address)(w.now.Add(-evictionLag))
			w.evict("whole")
		}, Undisturbed, "evicted"},
		"a loss while the API server is away": {func(w *world) {
			w.whole.Tenants = nil
			w.Observe(Sample{At: w.now, Machines: w.sample().Machines})
		}, Undisturbed, "has lost"},
		"a violation just before a reboot": {func(w *world) {
			w.violate(sim.DisabledWhileOpen, "")
			w.Rebooting(node, w.machine)
			w.machine = sim.Status{BootID: "second"}
		}, Undisturbed, "disabled-while-open"},

		"a VF passes on after a reset":  {change: func(w *world) { w.passVFTo(Want{Mode: VF}); w.divided.VFs[0].Resets++ }},
		"a VF passes on within a claim": {change: func(w *world) { w.passVFTo(teamVF); w.violate(sim.OpenedWhileDirty, "next can read data of vf") }},
		"a VF passes on with no reset":  {func(w *world) { w.passVFTo(Want{Mode: VF}) }, Scrubbed, "from claim team-vf to pod next"},
		"the kernel sees a dirty VF":    {func(w *world) { w.violate(sim.OpenedWhileDirty, "vf can read data of vf, whole") }, Scrubbed, "opened-while-dirty"},
		"the kernel sees data freed":    {func(w *world) { w.violate(sim.FreedWhileDirty, "holds data of vf") }, Scrubbed, "freed-while-dirty"},

		"a quota is just met": {change: func(w *world) { w.reserve("a", "first"); w.reserve("b", "second") }},
		"a quota is passed":   {func(w *world) { w.reserve("a", "first"); w.reserve("b", "first"); w.reserve("c", "first") }, WithinQuota, "3 vfs"},
		"a quota of GPUs is passed": {func(w *world) {
			w.reserve("a", "first")
			w.Limit("team", v1alpha2.GpuAmounts{GPUs: new(int64(0))})
			w.lookAtState()
		}, WithinQuota, "1 gpus"},
		"a prepared claim outlasts its reservation": {func(w *world) {
			w.records.State.Spec.PreparedClaims["a"] = nil
			w.reserve("a", "first")
			delete(w.records.State.Spec.AllocatedClaims, "a")
			w.reserve("b", "first")
			w.reserve("c", "first")
		}, WithinQuota, "3 vfs"},

		"a running pod is preempted":       {change: func(w *world) { w.preempt("whole") }},
		"a hold is for no higher priority": {func(w *world) { w.hold("share", "whole") }, Justified, "of priority 0"},
		"a hold excuses only its victims":  {func(w *world) { w.hold("urgent", "share"); w.evict("whole") }, Undisturbed, "evicted"},
		"a hold long ago excuses nothing": {func(w *world) {
			w.hold("urgent", "whole")
			w.release()
			w.now = w.now.Add(time.Minute)
			w.evict("whole")
		}, Undisturbed, "evicted"},
		"an Event has no hold":             {func(w *world) { w.Unsettled(w.sample(), nil, PlannerRecords{Preempted: sets.New("whole")}) }, Justified, "no hold"},
		"a pod gets victims twice":         {func(w *world) { w.preemptTwice(func() {}) }, Justified, "again"},
		"another node's fault is no cause": {func(w *world) { w.preemptTwice(func() { w.Striking("node-2") }) }, Justified, "again"},
		"a fault of the node is":           {change: func(w *world) { w.preemptTwice(func() { w.Striking(node)(w.now) }) }},
		"a hold that took nobody is tried again": {change: func(w *world) {
			w.hold("urgent", "share")
			w.release()
			w.preempt("whole")
		}},

		"something is overdue": {func(w *world) { w.Overdue("a start") }, Converges, "a start"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			test.change(w)
			w.look()
			w.look()
			got := w.Breaches()
			if test.want == 0 && len(got) > 0 {
				t.Errorf("Got the breaches %v, want none", got)
			}
			if test.want != 0 && (len(got) != 1 || got[0].Invariant != test.want || !strings.Contains(got[0].Detail, test.says)) {
				t.Errorf("Got the breaches %v, want one of invariant %d that says %q", got, test.want, test.says)
			}
		})
	}
}

func TestUnsettled(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*world)
		// says is empty for no complaint.
		says string
	}{
		"all agrees":               {change: func(*world) {}},
		"a reservation is missing": {func(w *world) { delete(w.records.State.Spec.AllocatedClaims, "team-vf") }, "allocatedClaims of node-1 lacks [team-vf]"},
		"a reservation stays":      {func(w *world) { w.records.State.Spec.AllocatedClaims["old"] = v1alpha2.AllocatedClaim{} }, "has [old] too many"},
		"a prepared claim stays":   {func(w *world) { w.records.State.Spec.PreparedClaims["old"] = nil }, "preparedClaims"},
		"the checkpoint forgets":   {func(w *world) { w.records.Checkpoint.Delete("team-vf") }, "checkpoint"},
		"a CDI file stays":         {func(w *world) { w.records.CDI.Insert("old") }, "CDI"},
		"the node is not ready":    {func(w *world) { w.records.State.Status = "NotReady" }, "NotReady"},
		"a GPU stays tainted":      {func(w *world) { w.records.State.Spec.TaintedDevices = v1alpha2.TaintedDevices{"sick": {}} }, "sick"},
		"a claim stays failed":     {func(w *world) { w.records.State.Spec.FailedClaims = map[string]string{"old": "why"} }, "old:why"},
		"an offer stays tainted":   {func(w *world) { w.records.Offers[0].Taints = []resourceapi.DeviceTaint{{Key: "sick"}} }, "taint sick"},
		"an offer is lost":         {func(w *world) { w.records.Offers = nil }, "lacks [monitor]"},
		"VFs stay on an idle GPU":  {func(w *world) { w.machine.Leftovers = []string{w.idle.Address + " vf1 is enabled"} }, "vf1 is enabled"},
		"a GPU stays unbound":      {func(w *world) { w.idle.Driver = "" }, "no driver"},
		"an idle VF stays dirty":   {func(w *world) { w.divided.VFs[1].Dirty = true }, "idle and dirty"},
		"a pod does not start":     {func(w *world) { w.objects.Pods["vf"].Status.Phase = corev1.PodPending }, "is Pending"},
		"a pod does not end":       {func(w *world) { w.evict("vf") }, "terminating"},
		"a pod lacks its GPU":      {func(w *world) { w.whole.Tenants = nil }, "uses []"},
		"a pod is on its old GPU":  {func(w *world) { w.allocate("team-share", w.idle) }, "is allocated [GPU 0000:06:00.0"},
		"a hold stays":             {func(w *world) { w.hold("urgent") }, "a hold for pod urgent"},
		"a gate stays":             {func(w *world) { w.gate() }, "still gated"},
		"a gated pod waits for its quota": {change: func(w *world) {
			w.gate().Status.Conditions = []corev1.PodCondition{{Type: conditionRoom, Status: corev1.ConditionFalse}}
		}},
		"a pod stays admitted":         {func(w *world) { w.quota().AdmittedPods = []types.UID{"old"} }, "still admits"},
		"an allocation stays admitted": {func(w *world) { w.quota().AdmittedAllocations = []string{"old"} }, "still admits"},
		"a quota stays used":           {func(w *world) { w.quota().Used.VFs = new(int64(1)) }, "counts"},
		"a victim has no Event":        {func(w *world) { w.preempt(w.filler("first")) }, "no Event"},
		"a victim has its Event":       {change: func(w *world) { w.preempt(w.filler("first")); w.planner.Preempted = sets.New("first") }},
		"a tenant has no pod":          {func(w *world) { w.idle.Tenants = []string{"ghost"} }, "ghost is gone"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			test.change(w)
			got := w.Unsettled(w.sample(), map[string]Records{node: w.records}, w.planner)
			if test.says == "" && len(got) > 0 || test.says != "" && (len(got) != 1 || !strings.Contains(got[0], test.says)) {
				t.Errorf("Got the complaints %q, want %q", got, test.says)
			}
		})
	}
}

func TestAPodHasRunOnlyOnceItHasAllItsDevicesOpen(t *testing.T) {
	w := newWorld()
	w.join(w.shared, Want{Mode: Share})
	w.Expect("next", Want{Mode: Share, Count: 2})
	w.look()
	if w.Ran("next") {
		t.Error("A pod with one device of two has run")
	}
	w.idle.Tenants = []string{"next"}
	w.look()
	if !w.Ran("next") {
		t.Error("A pod with both its devices has not run")
	}
}

func TestOnlyAFaultMakesACasualty(t *testing.T) {
	w := newWorld()
	w.whole.Tenants, w.shared.Tenants = nil, nil
	w.Damaging(node, w.whole.Address)
	w.Damaging(node, w.divided.Address)
	if got := sets.List(w.Casualties(w.sample())); !slices.Equal(got, []string{"whole"}) {
		t.Errorf("Got the casualties %v, want only the pod that lost a damaged GPU", got)
	}
}

func TestItSharesNoCodeWithTheDriversDecisions(t *testing.T) {
	const module = "github.com/intelgpudra/intel-gpu-dra/"
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	assert.NoError(t, err)
	imports := strings.Fields(string(out))
	if !slices.Contains(imports, module+"internal/sim") {
		t.Fatalf("The simulator is not among %v", imports)
	}
	for _, name := range []string{"internal/allocation/ledger", "internal/plugin/node", "internal/allocation/offer", "internal/plugin/node/checkpoint", "pkg/sriov"} {
		if slices.Contains(imports, module+name) {
			t.Errorf("The observer depends on %s", name)
		}
	}
}
