package plan

import (
	"bytes"
	"cmp"
	"context"
	"maps"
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
type mix struct{ entries []mixEntry }

type mixEntry struct {
	demand *demand
	weight float64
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
		u.mix = &mix{entries}
	}
	return u.mix
}
