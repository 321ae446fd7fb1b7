package plan

import (
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
)

// fitter finds the devices for one claim again and again, and asks the allocator as seldom as it can.
type fitter struct {
	*Planner
	// same is what the devices have in common, and loose the demand without that, which is mostly simple.
	same  compile.Same
	loose *demand
	// answers has those of the allocator, by the offers of a node and their use.
	answers map[string][]device
	layouts map[*hardware]*layout
}

// layout is what a fitter has worked out for a node.
type layout struct {
	// key is equal for nodes with the same offers and taints.
	key string
	// others has, for each set of GPUs that can be in one claim, the indexes of the rest.
	others [][]int
}

func (p *Planner) newFitter(ctx context.Context, w *want) *fitter {
	f, claim := &fitter{Planner: p, answers: map[string][]device{}, layouts: map[*hardware]*layout{}}, w.claims[0].DeepCopy()
	f.same, claim.Spec.Devices = compile.CutSame(claim.Spec.Devices)
	loose, key := shapeOf([]*resourceapi.ResourceClaim{claim}, w.shape.resources)
	f.loose = p.demandOf(ctx, loose, key)
	return f
}

// fit returns nil if there is no room.
func (f *fitter) fit(ctx context.Context, h *hardware, l load) []device {
	for _, others := range f.layoutOf(h).others {
		if devices := f.fitLoosely(ctx, h, l.blocking(others)); devices != nil {
			return devices
		}
	}
	return nil
}

func (f *fitter) fitLoosely(ctx context.Context, h *hardware, l load) []device {
	if devices, possible := h.estimate(f.loose, l); !possible || devices != nil && f.loose.simple {
		return devices
	}
	key := fmt.Sprint(f.layoutOf(h).key, l.uses)
	answer, known := f.answers[key]
	if !known {
		answer, _ = f.allocate(ctx, h, f.loose, l)
		f.answers[key] = answer
	}
	var devices []device
	for _, d := range answer {
		devices = append(devices, h.newDevice(d.name, d.offer, h.offers[d.offer].kind, d.taken))
	}
	return devices
}

func (f *fitter) layoutOf(h *hardware) *layout {
	if known := f.layouts[h]; known != nil {
		return known
	}
	l, byGPU := &layout{}, map[int]string{}
	var keys []string
	for _, o := range h.offers {
		l.key += fmt.Sprint(o.index, o.taints)
		if key, usable := f.same.Key(o.Device); usable && o.gpu >= 0 {
			if byGPU[o.gpu] = key; !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	l.others = make([][]int, len(keys))
	for gpu := range h.gpus {
		own, usable := byGPU[gpu]
		for i, key := range keys {
			if !usable || own != key {
				l.others[i] = append(l.others[i], gpu)
			}
		}
	}
	f.layouts[h] = l
	return l
}
