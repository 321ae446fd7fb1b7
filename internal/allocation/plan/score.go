package plan

import (
	"cmp"
	"slices"

	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// The price of opening an idle node, in GPUs. A higher one keeps no more nodes idle, and strands more: it then
// outweighs which node suits the pod.
const priceOfIdle = 0.1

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

// costOf is how many more of the node's GPUs would be stranded. On a balanced node it is how full that would be.
func (n *node) costOf(d *demand, devices []device, usual *mix) float64 {
	after := n.clone()
	after.take(n.hardware, 1, devices...)
	after.free = after.free.plus(-1, d.resources)
	if n.balanced {
		return 1 - n.freeGPUs(after)/float64(len(n.gpus))
	}
	cost := n.stranded(after, usual) - n.stranded(n.load, usual)
	if n.isIdle() {
		cost += priceOfIdle
	}
	return cost
}

// stranded adds up the free GPUs that the next pod cannot use, as in "Beware of Fragmentation" (USENIX ATC '23),
// and those that will be left when the node's CPU or memory runs out. The first alone sees that too late.
func (h *hardware) stranded(l load, usual *mix) float64 {
	free := h.freeGPUs(l)
	if free == 0 {
		return 0
	}
	stranded := max(0, free-usual.gpusServedBy(l.free))
	for _, m := range usual.entries {
		stranded += m.weight * (free - h.usableGPUs(l, m.demand))
	}
	return stranded
}

// usableGPUs adds up what is free of the GPUs that have room for a demand's first request.
func (h *hardware) usableGPUs(l load, d *demand) (usable float64) {
	if !l.free.covers(d.resources) {
		return 0
	}
	ways, fitting := d.requests[0].ways, 0
	for gpu, u := range l.uses {
		if h.hasRoomOn(gpu, ways, l.uses) {
			usable, fitting = usable+h.freePart(u), fitting+1
		}
	}
	if fitting < ways[0].count {
		return 0
	}
	return usable
}

func (h *hardware) hasRoomOn(gpu int, ways []way, uses []use) bool {
	first, end := 0, len(h.offers)
	if u := uses[gpu]; u.allocations > 0 {
		first, end = u.offer, u.offer+1
	}
	for i := first; i < end; i++ {
		for j := 0; j < len(ways) && h.offers[i].gpu == gpu; j++ {
			if ways[j].hasRoom(&h.offers[i], i, uses) != nil {
				return true
			}
		}
	}
	return false
}

func (h *hardware) freeGPUs(l load) (free float64) {
	for _, u := range l.uses {
		free += h.freePart(u)
	}
	return free
}

func (h *hardware) freePart(u use) float64 {
	if u.allocations == 0 {
		return 1
	}
	return max(0, 1-h.offers[u.offer].part(u.taken))
}

// part returns how much of an offer some amounts are: of its time or of its memory, whichever is more.
func (k *kind) part(taken amounts) float64 {
	if !k.divided {
		return 1
	}
	of := func(amount int) float64 { return float64(taken[amount]) / float64(max(1, k.total[amount])) }
	return max(of(millicores), of(memory))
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
