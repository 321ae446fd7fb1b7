package plan

import (
	"cmp"
	"slices"

	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// idleNodePrice is what it costs, for each GPU, to open a node whose GPUs are all free.
const idleNodePrice = 1

// maxOptions bounds what a node remembers.
const maxOptions = 64

// option is what a demand would get on a node.
type option struct {
	possible bool
	// devices is the estimate until it is confirmed, and then the allocator's answer.
	devices   []device
	confirmed bool
	// cost is lower for a better place. It was worked out for mix.
	cost float64
	mix  *mix
	// variety counts the models and NUMA nodes of the devices.
	variety int
}

func (n *node) option(d *demand, usual *mix) *option {
	o := n.options[d]
	if o == nil {
		if n.options == nil || len(n.options) >= maxOptions {
			n.options = map[*demand]*option{}
		}
		o = &option{}
		o.devices, o.possible = n.estimate(d, n.load)
		n.options[d] = o
	}
	if o.possible && o.mix != usual {
		o.cost, o.variety, o.mix = n.costOf(d, o.devices, usual), n.varietyOf(o.devices), usual
	}
	return o
}

// costOf is how much more of the node the usual pods could no longer use, as in "Beware of Fragmentation"
// (USENIX ATC '23). On a balanced node it is how full the node would be.
func (n *node) costOf(d *demand, devices []device, usual *mix) float64 {
	after := n.clone()
	after.take(n.hardware, 1, devices...)
	after.free = after.free.plus(-1, d.resources)
	if n.balanced {
		var free float64
		for _, u := range after.uses {
			free += n.freePart(u)
		}
		return 1 - free/float64(len(n.gpus))
	}
	cost := n.stranded(after, usual) - n.stranded(n.load, usual)
	if !slices.ContainsFunc(n.uses, func(u use) bool { return u.allocations > 0 }) {
		cost += idleNodePrice * float64(len(n.gpus))
	}
	return cost
}

// stranded returns the free GPUs, and parts of GPUs, that a usual pod cannot use.
func (h *hardware) stranded(l load, usual *mix) (stranded float64) {
	takes := make([]bool, len(h.gpus))
	for _, m := range usual.entries {
		clear(takes)
		r, fitting := m.demand.requests[0], 0
		for i := 0; i < len(r.ways) && l.free.covers(m.demand.resources); i++ {
			for j := range h.offers {
				if o := &h.offers[j]; r.ways[i].hasRoom(o, j, l.uses) != nil && !takes[o.gpu] {
					takes[o.gpu], fitting = true, fitting+1
				}
			}
		}
		for gpu, u := range l.uses {
			if !takes[gpu] || fitting < r.ways[0].count {
				stranded += m.weight * h.freePart(u)
			}
		}
	}
	return stranded
}

// freePart is the mean of a GPU's free memory and free time.
func (h *hardware) freePart(u use) float64 {
	if u.allocations == 0 {
		return 1
	}
	return 1 - h.offers[u.offer].part(u.taken)
}

// part returns how much of an offer some amounts are.
func (k *kind) part(taken amounts) float64 {
	time := float64(taken[millicores]) / float64(max(1, k.total[millicores]))
	switch {
	case !k.divided:
		return 1
	case k.total[memory] == 0:
		return time
	}
	return (time + float64(taken[memory])/float64(k.total[memory])) / 2
}

func (h *hardware) varietyOf(devices []device) int {
	var models []string
	var numaNodes []int64
	for _, d := range devices {
		attributes := h.offers[d.offer].Attributes
		models = append(models, ptr.Deref(attributes[names.AttrPCIID].StringValue, ""))
		numaNodes = append(numaNodes, ptr.Deref(attributes[deviceattribute.StandardDeviceAttributeNUMANode].IntValue, -1))
	}
	return distinct(models) + distinct(numaNodes)
}

func distinct[T cmp.Ordered](values []T) int {
	slices.Sort(values)
	return len(slices.Compact(values))
}
