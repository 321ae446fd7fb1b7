//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	packingNodes, packingSeeds, gpusPerNode = 16, 5, 8
	demandPercent                           = 130
)

// demandFor draws a tenth whole GPUs, and as many shares as VFs, with time to match their memory.
func demandFor(random *rand.Rand, gpu v1alpha2.AllocatableGpu) (demand []v1alpha2.GpuClaimParametersSpec) {
	for asked := uint64(0); asked*100 < demandPercent*packingNodes*gpusPerNode*gpu.Memory; {
		spec := v1alpha2.GpuClaimParametersSpec{Memory: 1024 * []uint64{1, 2, 3, 4, 6, 8, 12}[random.IntN(7)]}
		spec.Millicores = spec.Memory * gpu.Millicores / gpu.Memory
		if kind := random.IntN(20); kind < 2 {
			spec = v1alpha2.GpuClaimParametersSpec{Memory: gpu.Memory}
		} else if kind < 11 {
			spec.Type = "vf"
		}
		demand, asked = append(demand, spec), asked+spec.Memory
	}
	return demand
}

// servedByUs takes any node that fits, as the scheduler does with nodes that score alike. If scored, it
// prefers one where the claim joins a GPU in use, as a first alternative for such GPUs would at best.
func servedByUs(b *testing.B, random *rand.Rand, model string, demand []v1alpha2.GpuClaimParametersSpec, scored bool) (mib, room uint64) {
	nodes := make([]*offertest.Node, packingNodes)
	for i := range nodes {
		nodes[i] = newNode(b, fmt.Sprint(model, ":", gpusPerNode))
	}
	offers := map[string]uint64{}
	for _, spec := range demand {
		claim, keep := compiled(b, nodes[0], spec), (func())(nil)
		for _, i := range random.Perm(len(nodes)) {
			allocated, devices := nodes[i].Allocate(b, claim)
			if allocated == nil {
				continue
			}
			offer := fmt.Sprint(i, devices[0].Offer)
			_, joins := offers[offer]
			if keep == nil || joins {
				keep = func() {
					nodes[i].Keep(allocated, devices)
					mib, offers[offer] = mib+spec.Memory, roomOf(nodes[i], devices[0].Offer)
				}
			}
			if joins || !scored {
				break
			}
		}
		if keep != nil {
			keep()
		}
	}
	for _, mib := range offers {
		room += mib
	}
	return mib, room + uint64(packingNodes*gpusPerNode-len(offers))*nodes[0].GPUs()[0].Memory
}

// roomOf leaves out what VFs cannot have, and the odd end that requests of whole GiB cannot use.
func roomOf(node *offertest.Node, name string) uint64 {
	for _, gpu := range node.Offers {
		for _, offer := range gpu.Offers {
			if offer.Name == name && offer.Mode != v1alpha2.ModeWhole {
				return offer.MemoryMiB.Total / 1024 * 1024
			}
		}
	}
	return node.GPUs()[0].Memory
}

// servedBySplit gives each request that fits one of the equal parts of a GPU.
func servedBySplit(gpu v1alpha2.AllocatableGpu, parts uint64, demand []v1alpha2.GpuClaimParametersSpec) (mib uint64) {
	free := parts * packingNodes * gpusPerNode
	for _, spec := range demand {
		if free > 0 && spec.Memory <= gpu.Memory/parts {
			free, mib = free-1, mib+spec.Memory
		}
	}
	return mib
}

// BenchmarkPacking counts the memory that the served claims asked for, and not what rounding gave them.
func BenchmarkPacking(b *testing.B) {
	for _, model := range []string{"flex-170", "arc-pro-b60"} {
		gpu := newNode(b, model).GPUs()[0]
		var ours, scored, most, whole, split uint64
		for seed := range uint64(packingSeeds) {
			random := rand.New(rand.NewPCG(seed, 7))
			demand, best := demandFor(random, gpu), uint64(0)
			for parts := uint64(2); parts <= gpu.Maxvfs; parts++ {
				best = max(best, servedBySplit(gpu, parts, demand))
			}
			served, room := servedByUs(b, random, model, demand, false)
			withScores, _ := servedByUs(b, random, model, demand, true)
			scored += withScores
			ours, most, whole, split = ours+served, most+room, whole+servedBySplit(gpu, 1, demand), split+best
		}
		percent := func(mib uint64) float64 {
			return 100 * float64(mib) / float64(packingSeeds*packingNodes*gpusPerNode*gpu.Memory)
		}
		report("Fleet allocated at 130% demand, "+model, "%", percent(ours), 100, atLeast(0.95))
		report("  against the most that these sizes can fill", "%", percent(ours), percent(most), target{})
		report("  against nodes scored by their GPUs in use", "%", percent(ours), percent(scored), target{})
		report("  against whole GPUs only", "%", percent(ours), percent(whole), target{})
		report("  against the best fixed VF split", "%", percent(ours), percent(split), target{})
	}
}
