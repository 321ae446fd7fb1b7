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

// longestSearch is a tenth of what the scheduler allows.
const longestSearch = time.Second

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
func slowestSearch(b *testing.B, counts ...uint64) (slowest, ordinary float64) {
	var specs []v1alpha2.GpuClaimParametersSpec
	for _, count := range counts {
		specs = append(specs, v1alpha2.GpuClaimParametersSpec{Count: count}, v1alpha2.GpuClaimParametersSpec{Count: count, Millicores: 600})
		for _, memory := range []uint64{0, 2048, 6144, 12288} {
			specs = append(specs, v1alpha2.GpuClaimParametersSpec{Count: count, Type: "vf", Memory: memory}, v1alpha2.GpuClaimParametersSpec{Count: count, Type: "any", Memory: memory})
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
	slowest, ordinary := slowestSearch(b, 1, 2, 3, 4)
	report("Slowest claim of up to 4 devices, against a refused whole GPU", "ms", slowest, ordinary, atMost(50))
	slowest, ordinary = slowestSearch(b, 5, 8, 9, 16, 17, 32)
	report(fmt.Sprint("Slowest claim of up to 32, cut off at ", longestSearch), "ms", slowest, ordinary, atMost(50))
}
