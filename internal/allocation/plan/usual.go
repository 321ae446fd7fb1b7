package plan

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
)

const (
	// remembered is about how many pods count. Older ones fade.
	remembered = 4000
	// mixSize is how many shapes a score weighs.
	mixSize = 48
)

// usual learns which pods a cluster runs.
type usual struct {
	shapes map[shapeKey]*usualShape
	// total counts all pods, and fresh those since the mix was made.
	total, fresh float64
	mix          *mix
}

type usualShape struct {
	shape
	key  shapeKey
	pods float64
}

// mix is the commonest demands. Their weights add up to 1.
type mix struct {
	entries []mixEntry
	// These are what the mean pod asks for.
	gpus, milliCPU, memory float64
}

type mixEntry struct {
	demand *demand
	weight float64
}

func (p *Planner) newMix(entries []mixEntry) *mix {
	m := &mix{entries: entries}
	for _, e := range entries {
		m.gpus += e.weight * p.sizeOf(e.demand)
		m.milliCPU += e.weight * float64(e.demand.resources.milliCPU)
		m.memory += e.weight * float64(e.demand.resources.memory)
	}
	return m
}

// sizeOf is in GPUs, of the smallest kind that would do.
func (p *Planner) sizeOf(d *demand) (gpus float64) {
	for _, r := range d.requests {
		var part float64
		for _, k := range p.kinds {
			for _, w := range r.ways {
				if taken := w.draws[k.index]; taken != nil {
					part = max(part, k.part(*taken))
				}
			}
		}
		gpus += part * float64(r.ways[0].count)
	}
	return gpus
}

// gpusServedBy returns how many GPUs the usual pods can fill with some CPU and memory.
func (m *mix) gpusServedBy(free resources) float64 {
	served := func(free int64, asked float64) float64 {
		if asked == 0 {
			return math.Inf(1)
		}
		return m.gpus * float64(max(0, free)) / asked
	}
	return min(served(free.milliCPU, m.milliCPU), served(free.memory, m.memory))
}

func (u *usual) learn(s shape, key shapeKey) {
	if u.shapes[key] == nil {
		u.shapes[key] = &usualShape{shape: s, key: key}
	}
	u.shapes[key].pods++
	u.total, u.fresh = u.total+1, u.fresh+1
	if u.total < remembered {
		return
	}
	u.total /= 2
	maps.DeleteFunc(u.shapes, func(_ shapeKey, s *usualShape) bool { s.pods /= 2; return s.pods < 0.5 })
}

// learnFromNodes gives a new planner a start, from the pods that run.
func (p *Planner) learnFromNodes() {
	for _, n := range p.nodes {
		for _, pod := range n.pods {
			var claims []*resourceapi.ResourceClaim
			for _, held := range n.holdings {
				if held.isOnlyFor(pod) {
					claims = append(claims, held.claim)
				}
			}
			if len(claims) > 0 {
				p.usual.learn(shapeOf(claims, p.withoutGPUs(pod.requests)))
			}
		}
	}
}

// usualMix changes only once many more pods have been seen, since every node is then scored again.
func (p *Planner) usualMix(ctx context.Context) *mix {
	u := &p.usual
	if u.mix != nil && u.fresh*8 <= u.total {
		return u.mix
	}
	commonest := slices.SortedFunc(maps.Values(u.shapes), func(a, b *usualShape) int {
		return cmp.Or(cmp.Compare(b.pods, a.pods), bytes.Compare(a.key[:], b.key[:]))
	})
	var entries []mixEntry
	var pods float64
	for _, s := range commonest[:min(mixSize, len(commonest))] {
		if d := p.demandOf(ctx, s.shape, s.key); len(d.requests) > 0 {
			entries, pods = append(entries, mixEntry{d, s.pods}), pods+s.pods
		}
	}
	for i := range entries {
		entries[i].weight /= pods
	}
	if u.fresh = 0; u.mix == nil || !slices.Equal(entries, u.mix.entries) {
		u.mix = p.newMix(entries)
	}
	return u.mix
}
