package kubectlgpu

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
)

// fitRows is how many nodes are listed unless the output is wide.
const fitRows = 20

// fitAnswer is what fit prints.
type fitAnswer struct {
	Fits      int    `json:"fits"`
	Namespace string `json:"namespace"`
	// Each says what a pod gets.
	Each string `json:"each"`
	// Limits is what ends it, from that of the most nodes.
	Limits []plan.Limit `json:"limits"`
	// Quota names the one that ends it, if any does.
	Quota string `json:"quota,omitempty"`
	// Doubts says why Fits may be wrong.
	Doubts []string `json:"doubts,omitempty"`
	// Nodes begins with those that take the most.
	Nodes []plan.NodeCapacity `json:"nodes"`
}

func (f *fitAnswer) doubt(why string) { f.Doubts = append(f.Doubts, why) }

// fill takes the tightest limit of a ResourceQuota too.
func (f *fitAnswer) fill(capacity plan.Capacity, resourceQuota string) {
	f.Fits, f.Nodes = capacity.Fits, capacity.Nodes
	slices.SortStableFunc(f.Nodes, func(a, b plan.NodeCapacity) int { return cmp.Compare(b.Fits, a.Fits) })
	if capacity.Doubt != "" {
		f.doubt(capacity.Doubt)
	}
	nodes := map[plan.Limit]int{}
	for _, n := range f.Nodes {
		for _, limit := range n.Limits {
			nodes[limit]++
		}
	}
	// While some node has room, it does not matter that others are full.
	switch {
	case nodes[plan.LimitResourceQuota] > 0:
		f.Limits, f.Quota = []plan.Limit{plan.LimitResourceQuota}, resourceQuota
	case nodes[plan.LimitQuota] > 0:
		f.Limits, f.Quota = []plan.Limit{plan.LimitQuota}, capacity.OverQuota
	default:
		f.Limits = slices.AppendSeq([]plan.Limit{}, maps.Keys(nodes))
		slices.SortFunc(f.Limits, func(a, b plan.Limit) int { return cmp.Or(cmp.Compare(nodes[b], nodes[a]), cmp.Compare(a, b)) })
	}
}

func (f *fitAnswer) render(wide bool) string {
	var out strings.Builder
	say := func(indent, format string, args ...any) {
		for _, line := range wrap(strings.Fields(plain(fmt.Sprintf(format, args...))), " ", statusWidth-len(indent)) {
			out.WriteString(indent + line + "\n")
		}
	}
	total := strconv.Itoa(f.Fits) + " pods"
	if f.Fits == 1 {
		total = "1 pod"
	}
	say("", "%s could start now in namespace %s. Each gets %s.", total, f.Namespace, f.Each)
	for _, why := range f.Doubts {
		say("", "This is an estimate: %s.", why)
	}
	if len(f.Nodes) == 0 {
		say("", "No node that the pod selects offers a GPU; see kubectl gpu status.")
		return out.String()
	}

	rows := table{header("NODE", "PODS", "ENDED BY")}
	shown := f.Nodes
	if !wide {
		shown = shown[:min(len(shown), fitRows)]
	}
	for _, n := range shown {
		var limits []string
		for _, limit := range n.Limits {
			limits = append(limits, string(limit))
		}
		if !wide {
			n.Name = elide(n.Name, statusWidth/3)
		}
		rows = append(rows, header(n.Name, strconv.Itoa(n.Fits), strings.Join(limits, ",")))
	}
	out.WriteString("\n" + rows.render(false))
	if hidden := len(f.Nodes) - len(shown); hidden > 0 {
		say("", "-o wide shows the other %d of the %d nodes.", hidden, len(f.Nodes))
	}
	out.WriteString("\nWhat ends it:\n")
	for _, limit := range f.Limits {
		say("  ", "- %s: %s", limit, cmp.Or(f.Quota, meaningOf(limit)))
	}
	return out.String()
}

func meaningOf(limit plan.Limit) string {
	return map[plan.Limit]string{
		plan.LimitGPUs:         "the GPUs that would do are taken",
		plan.LimitMemory:       "too little GPU memory is left",
		plan.LimitMillicores:   "too little of the GPUs' time is left",
		plan.LimitVFs:          "a GPU has as many VFs as it can",
		plan.LimitShares:       "a GPU has as many shares as it may",
		plan.LimitMode:         "a GPU is in use in another mode, or with another number of VFs",
		plan.LimitHeld:         "a GPU is held for another pod",
		plan.LimitGPUTaint:     "a GPU is tainted",
		plan.LimitKind:         "the node has no GPU that offers such a device",
		plan.LimitCount:        "the node has room for some of a pod's devices, but not for all",
		plan.LimitSame:         "the devices that are left differ in what must be the same",
		plan.LimitCPU:          "the node has too little CPU left",
		plan.LimitRAM:          "the node has too little of its own memory left",
		plan.LimitPods:         "the node has as many pods as it may",
		plan.LimitNodeTaint:    "the node is cordoned or tainted; see --tolerate",
		plan.LimitAntiAffinity: "another pod's anti-affinity rules the node out",
		plan.LimitPlugin:       "the node's plugin is not ready; see kubectl gpu doctor",
	}[limit]
}
