//go:build bench

package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// longestSearch is what the scheduler allows.
const longestSearch = 10 * time.Second

func timeSearch(b *testing.B, node *offertest.Node, spec resourceapi.ResourceClaimSpec, rounds int) float64 {
	var took samples
	for range rounds {
		began := time.Now()
		ctx, cancel := context.WithTimeout(b.Context(), longestSearch)
		node.Search(ctx, b, spec)
		cancel()
		took = append(took, time.Since(began))
	}
	return took.median()
}

// slowestSearch tries claims of many shapes on a node as it fills. Those that just fail to fit are slowest.
func slowestSearch(b *testing.B, kind v1alpha2.GpuType, counts ...uint64) (slowest, ordinary float64) {
	var specs []v1alpha2.GpuClaimParametersSpec
	for _, count := range counts {
		for _, memory := range []uint64{0, 2048, 6144, 12288} {
			for _, millicores := range []uint64{0, 600} {
				specs = append(specs, v1alpha2.GpuClaimParametersSpec{Count: count, Type: kind, Memory: memory, Millicores: millicores})
			}
		}
	}
	node := newNode(b, eightGPUs)
	whole := compiled(b, node, v1alpha2.GpuClaimParametersSpec{})
	for range len(node.Offers) {
		for _, spec := range specs {
			if claim := compiled(b, node, spec); slowest < milliseconds(longestSearch) && timeSearch(b, node, claim, 1) > slowest {
				slowest = max(slowest, timeSearch(b, node, claim, 3))
			}
		}
		node.Keep(node.Allocate(b, whole))
	}
	return slowest, timeSearch(b, node, whole, 201)
}

func BenchmarkSearch(b *testing.B) {
	for _, kind := range []v1alpha2.GpuType{"gpu", "vf", "any"} {
		for _, counts := range [][]uint64{{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 12, 16, 17, 24, 32}} {
			slowest, ordinary := slowestSearch(b, kind, counts...)
			report(fmt.Sprintf("Slowest claim of type %s, count %d to %d", kind, counts[0], counts[len(counts)-1]), "ms", slowest, ordinary, atMost(50))
		}
	}
}
