//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func timeSearch(b *testing.B, node *offertest.Node, spec resourceapi.ResourceClaimSpec, rounds int) float64 {
	var took samples
	for range rounds {
		began := time.Now()
		node.Search(b, spec)
		took = append(took, time.Since(began))
	}
	return took.median()
}

// BenchmarkSearch tries claims of many shapes on a node as it fills. Those that just fail to fit are slowest.
func BenchmarkSearch(b *testing.B) {
	var specs []v1alpha2.GpuClaimParametersSpec
	for _, count := range []uint64{1, 2, 3, 4, 5, 8, 9, 16, 17, 32} {
		specs = append(specs, v1alpha2.GpuClaimParametersSpec{Count: count}, v1alpha2.GpuClaimParametersSpec{Count: count, Millicores: 600})
		for _, memory := range []uint64{0, 2048, 6144, 12288} {
			specs = append(specs, v1alpha2.GpuClaimParametersSpec{Count: count, Type: "vf", Memory: memory}, v1alpha2.GpuClaimParametersSpec{Count: count, Type: "any", Memory: memory})
		}
	}
	node := newNode(b, eightGPUs)
	whole := compiled(b, node, v1alpha2.GpuClaimParametersSpec{})
	var slowest float64
	var which string
	for taken := range len(node.Offers) {
		for _, spec := range specs {
			claim := compiled(b, node, spec)
			if timeSearch(b, node, claim, 1) <= slowest {
				continue
			}
			if took := timeSearch(b, node, claim, 3); took > slowest {
				slowest, which = took, fmt.Sprintf("%d of type %q, %d MiB, with %d GPUs taken", spec.Count, spec.Type, spec.Memory, taken)
			}
		}
		node.Keep(node.Allocate(b, whole))
	}
	b.Log("slowest: ", which)
	report("Slowest claim, against the refusal of one whole GPU", "ms", slowest, timeSearch(b, node, whole, 201), atMost(50))
}
