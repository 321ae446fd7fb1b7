//go:build bench

package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"syscall"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// longestSearch is what the scheduler allows, and wantedSearch what other pods can be asked to wait.
	longestSearch = 10 * time.Second
	wantedSearch  = 250 * time.Millisecond

	raggedNodes = 80
	everyModel  = "flex-140,flex-170,arc-pro-b60,max-1550,arc-a770"
)

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	assert.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// timeSearch returns CPU time, which a busy machine disturbs less than the clock's.
func timeSearch(b *testing.B, node *offertest.Node, spec resourceapi.ResourceClaimSpec) (ms float64, fits bool) {
	ctx, cancel := context.WithTimeout(b.Context(), longestSearch)
	defer cancel()
	node.Slices()
	before := ownCPU(b)
	fits = node.Search(ctx, b, spec) != nil
	return milliseconds(ownCPU(b) - before), fits
}

// amongOthers is a node in a cluster that has further GPUs.
type amongOthers struct {
	*offertest.Node
	others []v1alpha2.AllocatableGpu
}

func (n amongOthers) GPUs() []v1alpha2.AllocatableGpu { return append(n.Node.GPUs(), n.others...) }

// slowest has the slowest search for each range of counts.
type slowest []struct {
	from, to uint64
	ms       float64
	what     string
}

// try halves its way to the least count that does not fit, since claims that just fail are slowest.
func (s slowest) try(b *testing.B, node amongOthers, where string, spec v1alpha2.GpuClaimParametersSpec) {
	sort.Search(resourceapi.AllocationResultsMaxSize, func(i int) bool {
		spec.Count = uint64(i + 1)
		claim, err := compile.Claim(tenant, spec, node)
		assert.NoError(b, err)
		ms, fits := timeSearch(b, node.Node, claim.Spec)
		for i, worst := range s {
			if worst.from <= spec.Count && spec.Count <= worst.to && ms > worst.ms {
				s[i].ms, s[i].what = ms, fmt.Sprintf("%+v on %s", spec, where)
			}
		}
		return !fits
	})
}

func (s slowest) tryAsANodeFills(b *testing.B, kind v1alpha2.GpuType) {
	node := newNode(b, eightGPUs)
	whole := compiled(b, node, v1alpha2.GpuClaimParametersSpec{})
	for taken := range len(node.Offers) {
		for _, spec := range []v1alpha2.GpuClaimParametersSpec{{}, {Memory: 2048}, {Memory: 6144}, {Memory: 12288}, {Millicores: 600}} {
			spec.Type = kind
			s.try(b, amongOthers{Node: node}, fmt.Sprint(eightGPUs, " less ", taken), spec)
		}
		node.Keep(node.Allocate(b, whole))
	}
}

// tryOnRaggedNodes leaves each GPU idle, takes it whole, or takes a part of it as a VF.
func (s slowest) tryOnRaggedNodes(b *testing.B, kind v1alpha2.GpuType) {
	machines := []string{eightGPUs, "arc-pro-b60:4,flex-170:4", "flex-170:8", "arc-pro-b60:8", "max-1550:8", "flex-170:4,arc-a770:4", "arc-a770:8"}
	others := [][]v1alpha2.AllocatableGpu{nil, newNode(b, eightGPUs).GPUs(), newNode(b, everyModel).GPUs()}
	for seed := range uint64(raggedNodes) {
		random := rand.New(rand.NewPCG(seed, 5))
		machine := machines[random.IntN(len(machines))]
		node, tenths := amongOthers{newNode(b, machine), others[random.IntN(len(others))]}, random.IntN(10)
		for _, uid := range node.Offers.UIDs() {
			var other v1alpha2.GpuClaimParametersSpec
			if random.IntN(10) < tenths {
				other = v1alpha2.GpuClaimParametersSpec{Type: "vf", Memory: 512, Millicores: 100 + random.Uint64N(800)}
			} else if random.IntN(4) > 0 {
				continue
			}
			claim := compiled(b, node.Node, other)
			request := claim.Devices.Requests[0].Exactly
			request.Selectors = slices.Concat(request.Selectors, []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
				Expression: fmt.Sprintf(`device.attributes["gpu.intel.com"].uid == %q`, uid),
			}}})
			if allocated, devices := node.Allocate(b, claim); allocated != nil {
				node.Keep(allocated, devices)
			}
		}
		s.try(b, node, fmt.Sprint(machine, ", seed ", seed), v1alpha2.GpuClaimParametersSpec{
			Type: kind, Memory: []uint64{0, 2048, 4096, 6144, 8000, 12288}[random.IntN(6)], Millicores: []uint64{0, 0, 100, 250, 400, 600}[random.IntN(6)],
		})
	}
}

func BenchmarkSearch(b *testing.B) {
	for _, kind := range []v1alpha2.GpuType{"any", "vf", "gpu"} {
		ranges := slowest{{from: 1, to: 4}, {from: 5, to: 8}, {from: 9, to: 32}}
		ranges.tryAsANodeFills(b, kind)
		ranges.tryOnRaggedNodes(b, kind)
		for _, worst := range ranges {
			report(fmt.Sprintf("Slowest claim of type %s, count %d to %d", kind, worst.from, worst.to), "ms", worst.ms, milliseconds(wantedSearch), atMost(1))
			b.Log(worst.what)
		}
	}
}
