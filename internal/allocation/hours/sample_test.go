package hours

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

const (
	model     = "Model"
	memoryMiB = 16000
)

func amount(millicores, mebibytes int64) v1alpha2.GpuTime {
	return v1alpha2.GpuTime{MillicoreSeconds: millicores, MiBSeconds: mebibytes}
}

func newNode(gpus ...string) Node {
	state := &v1alpha2.GpuAllocationState{Status: api.GpuAllocationStateStatusReady, Spec: v1alpha2.GpuAllocationStateSpec{
		AllocatableDevices: map[string]v1alpha2.AllocatableGpu{}, TaintedDevices: map[string]v1alpha2.TaintedGpu{},
		AllocatedClaims: map[string]v1alpha2.AllocatedClaim{}, PreparedClaims: map[string]v1alpha2.PreparedClaim{},
	}}
	for _, uid := range gpus {
		state.Spec.AllocatableDevices[uid] = v1alpha2.AllocatableGpu{UID: uid, Model: model, Memory: memoryMiB, Millicores: 1000, Offers: []v1alpha2.Offer{{Name: uid}}}
	}
	return Node{State: state, Object: &corev1.Node{}}
}

func share(gpu string, millicores, mebibytes uint64) v1alpha2.AllocatedGpu {
	return v1alpha2.AllocatedGpu{UID: gpu, Mode: v1alpha2.ModeShared, Millicores: millicores, Memory: mebibytes}
}

// reserve makes a claim whose name is also its UID.
func (n Node) reserve(namespace, claim string, devices ...v1alpha2.AllocatedGpu) {
	n.State.Spec.AllocatedClaims[claim] = v1alpha2.AllocatedClaim{Namespace: namespace, Name: claim, Gpus: devices}
}

func (n Node) taint(gpu, reason string) {
	n.State.Spec.TaintedDevices[gpu] = v1alpha2.TaintedGpu{Reasons: map[string]bool{reason: true}}
}

func byName(claim Claim) types.UID { return types.UID(claim.Namespace) }

// parts leaves out those that are zero.
type parts = map[string]v1alpha2.GpuTime

func partsOf(totals v1alpha2.GpuTotals) parts {
	all := parts{}
	add := func(name string, t v1alpha2.GpuTime) {
		if t != (v1alpha2.GpuTime{}) {
			all[name] = plus(all[name], 1, t)
		}
	}
	for _, m := range totals.Models {
		add("idle", m.Idle)
		add("unavailable", m.Unavailable)
	}
	for _, n := range totals.Namespaces {
		add(string(n.UID), n.Booked)
	}
	return all
}

func TestEachPartOfAGPUIsBookedIdleOrUnavailable(t *testing.T) {
	quarter, rest, all := amount(250, 2000), amount(750, 14000), amount(1000, memoryMiB)
	for sentence, c := range map[string]struct {
		change func(*Node)
		want   parts
	}{
		"a share books what it names":   {func(*Node) {}, parts{"ml": quarter, "idle": rest}},
		"a prepared claim counts once":  {func(n *Node) { n.State.Spec.PreparedClaims["a"] = []v1alpha2.AllocatedGpu{share("0", 250, 2000)} }, parts{"ml": quarter, "idle": rest}},
		"what is prepared goes first":   {func(n *Node) { n.State.Spec.PreparedClaims["a"] = []v1alpha2.AllocatedGpu{share("0", 1000, memoryMiB)} }, parts{"ml": all}},
		"a claim's devices add up":      {func(n *Node) { n.reserve("ml", "a", share("0", 200, 500), share("0", 50, 1500)) }, parts{"ml": quarter, "idle": rest}},
		"a taint spares what is booked": {func(n *Node) { n.taint("0", "Maintenance") }, parts{"ml": quarter, "unavailable": rest}},
		"so does a plugin that is down": {func(n *Node) { n.State.Status = api.GpuAllocationStateStatusNotReady }, parts{"ml": quarter, "unavailable": rest}},
		"so does a cordon":              {func(n *Node) { n.Object.Spec.Unschedulable = true }, parts{"ml": quarter, "unavailable": rest}},
		"so does a Node that is gone":   {func(n *Node) { n.Object = nil }, parts{"ml": quarter, "unavailable": rest}},
		"so does a node that is silent": {func(n *Node) { n.Object.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable}} }, parts{"ml": quarter, "unavailable": rest}},
		"a node for GPU pods is usable": {func(n *Node) { n.Object.Spec.Taints = []corev1.Taint{{Key: "gpu"}} }, parts{"ml": quarter, "idle": rest}},
		"so is a GPU without VFs":       {func(n *Node) { n.taint("0", names.ReasonVFsFailing) }, parts{"ml": quarter, "idle": rest}},
		"nobody pays for a dead GPU":    {func(n *Node) { n.taint("0", names.ReasonWedged) }, parts{"unavailable": all}},
		"nobody pays for a stray claim": {func(n *Node) { n.reserve("", "a", share("0", 250, 2000)) }, parts{"unavailable": quarter, "idle": rest}},
		"no more is booked than exists": {func(n *Node) { n.reserve("web", "b", share("0", 1000, memoryMiB)) }, parts{"ml": quarter, "web": rest}},
		"admin access is free": {func(n *Node) {
			n.State.Spec.AllocatedClaims["a"] = v1alpha2.AllocatedClaim{Namespace: "ml", AdminAccess: []string{names.AdminOffer("0")}}
		}, parts{"idle": all}},
		"a VF counts in its GPU": {func(n *Node) {
			n.State.Spec.AllocatableDevices["0.1"] = v1alpha2.AllocatableGpu{UID: "0.1", ParentUID: "0", Memory: 2000, Millicores: 250}
			n.reserve("ml", "a", v1alpha2.AllocatedGpu{UID: "0.1", ParentUID: "0", Mode: v1alpha2.ModeVF, Millicores: 250, Memory: 2000})
		}, parts{"ml": quarter, "idle": rest}},
		"a dead GPU does not count beside another's VFs": {func(n *Node) {
			n.State.Spec.AllocatableDevices["0"] = v1alpha2.AllocatableGpu{UID: "0", Memory: memoryMiB, Millicores: 1000}
			n.State.Spec.AllocatableDevices["0.1"] = v1alpha2.AllocatableGpu{UID: "0.1", ParentUID: "0", Memory: 2000, Millicores: 250, Offers: []v1alpha2.Offer{{}}}
			n.taint("0", names.ReasonWedged)
		}, parts{"unavailable": quarter}},
		"a share of no size costs its part of the memory": {
			func(n *Node) { n.reserve("web", "0", share("0", 500, 0)) }, parts{"ml": quarter, "web": amount(500, 8000), "idle": amount(250, 6000)},
		},
		"but none that another has booked": {func(n *Node) {
			n.reserve("web", "0", share("0", 750, 0))
			n.reserve("ml", "a", share("0", 250, 15000))
		}, parts{"ml": amount(250, 15000), "web": amount(750, 1000)}},
	} {
		t.Run(sentence, func(t *testing.T) {
			node := newNode("0")
			node.reserve("ml", "a", share("0", 250, 2000))
			c.change(&node)
			totals := new(Sampler).Sample([]Node{node}, byName)
			assert.Equal(t, c.want, partsOf(totals))
			mustAddUp(t, totals)
		})
	}
}

func mustAddUp(t *testing.T, totals v1alpha2.GpuTotals) {
	t.Helper()
	left := map[string]v1alpha2.GpuTime{}
	for _, m := range totals.Models {
		left[m.Model] = plus(plus(m.Hardware, -1, m.Idle), -1, m.Unavailable)
		if min(m.Idle.MillicoreSeconds, m.Idle.MiBSeconds, m.Unavailable.MillicoreSeconds, m.Unavailable.MiBSeconds) < 0 {
			t.Fatalf("%+v is negative", m)
		}
	}
	for _, n := range totals.Namespaces {
		left[n.Model] = plus(left[n.Model], -1, n.Booked)
	}
	for name, rest := range left {
		if rest != (v1alpha2.GpuTime{}) {
			t.Fatalf("%+v of model %s is not accounted for", rest, name)
		}
	}
}

func TestAClaimThatOutlastsItsNamespaceIsNotChargedToTheNext(t *testing.T) {
	var sampler Sampler
	node, held := newNode("0"), share("0", 1000, memoryMiB)
	node.reserve("ml", "a", held)
	first := sampler.Sample([]Node{node}, func(Claim) types.UID { return "first" })
	assert.Equal(t, parts{"first": amount(1000, memoryMiB)}, partsOf(first))

	node.State.Spec.AllocatedClaims, node.State.Spec.PreparedClaims["a"] = nil, v1alpha2.PreparedClaim{held}
	assert.Equal(t, first, sampler.Sample([]Node{node}, func(Claim) types.UID { return "second" }))
	sampler.Sample(nil, byName)
	assert.Equal(t, 0, len(sampler.holders))
}

func TestUseCountsOnlyWhereItIsKnown(t *testing.T) {
	now, booked := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), amount(250, 2000)
	pod := func(uid string, busy, seconds float64, change ...func(*usageapi.Use)) usageapi.Use {
		use := usageapi.Use{
			Namespace: "ml", PodUID: uid, GPU: "0", Claims: []string{"a"}, Clients: 1, MemoryBytes: new(uint64(100 << 20)),
			Engines: map[string]usageapi.EngineUse{"compute": {Busy: busy, Seconds: seconds}, "copy": {}},
		}
		for _, f := range change {
			f(&use)
		}
		return use
	}
	type uses = []usageapi.Use
	for sentence, c := range map[string]struct {
		before, after          uses
		age                    time.Duration
		wantMeasured, wantUsed v1alpha2.GpuTime
	}{
		"a claim with no pod is not measured":  {},
		"a new pod counts as its last scan":    {after: uses{pod("p", 0.4, 99)}, wantMeasured: booked, wantUsed: amount(400, 100)},
		"work between two reports counts":      {before: uses{pod("p", 0, 10)}, after: uses{pod("p", 0, 16)}, wantMeasured: booked, wantUsed: amount(100, 100)},
		"a plugin's restart takes nothing off": {before: uses{pod("p", 0, 10)}, after: uses{pod("p", 0.2, 1)}, wantMeasured: booked, wantUsed: amount(200, 100)},
		"the pods of a claim add up":           {after: uses{pod("p", 0.1, 0), pod("q", 0.2, 0)}, wantMeasured: booked, wantUsed: amount(300, 200)},
		"to no more than the GPU":              {after: uses{pod("p", 0.9, 0), pod("q", 1e300, 0)}, wantMeasured: booked, wantUsed: amount(1000, 200)},
		"nor to less than nothing":             {after: uses{pod("p", -5, 0)}, wantMeasured: booked, wantUsed: amount(0, 100)},
		"one partial pod spoils its claim":     {after: uses{pod("p", 0.1, 0), pod("q", 0.2, 0, func(u *usageapi.Use) { u.Partial = true })}},
		"an old scan says nothing":             {after: uses{pod("p", 0.1, 0)}, age: time.Hour},
		"another claim's use is not ours":      {after: uses{pod("p", 0.1, 0, func(u *usageapi.Use) { u.Claims = []string{"b"} })}},
		"a pod's second claim adds nothing":    {after: uses{pod("p", 0.1, 0, func(u *usageapi.Use) { u.Claims = []string{"b", "a"} })}, wantMeasured: booked},
		"memory is known without time": {
			after: uses{pod("p", 0, 0, func(u *usageapi.Use) { u.Engines = nil })}, wantMeasured: amount(0, 2000), wantUsed: amount(0, 100),
		},
		"time is known without memory": {
			after: uses{pod("p", 0.1, 0, func(u *usageapi.Use) { u.MemoryBytes = nil })}, wantMeasured: amount(250, 0), wantUsed: amount(100, 0),
		},
	} {
		t.Run(sentence, func(t *testing.T) {
			node := newNode("0")
			node.reserve("ml", "a", share("0", 250, 2000))
			node.Readings = Readings{}.Next(usageapi.Report{Time: now.Add(-time.Minute), Uses: c.before}, now).Next(usageapi.Report{Time: now, Uses: c.after}, now.Add(c.age))
			assert.Equal(t, []v1alpha2.NamespaceTime{{Namespace: "ml", UID: "ml", Model: model, Booked: booked, Measured: c.wantMeasured, Used: c.wantUsed}},
				new(Sampler).Sample([]Node{node}, byName).Namespaces)
		})
	}
}

// BenchmarkSample has 1,000 nodes of 8 GPUs, with 4 shares on each, of 500 namespaces.
func BenchmarkSample(b *testing.B) {
	var nodes []Node
	for i := range 1000 {
		node := newNode("0", "1", "2", "3", "4", "5", "6", "7")
		for j := range 32 {
			node.reserve(fmt.Sprint("team-", (32*i+j)%500), fmt.Sprint(i, "-", j), share(fmt.Sprint(j%8), 250, 2000))
		}
		nodes = append(nodes, node)
	}
	var sampler Sampler
	b.ReportAllocs()
	for b.Loop() {
		sampler.Sample(nodes, byName)
	}
}
