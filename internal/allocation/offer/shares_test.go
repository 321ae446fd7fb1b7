package offer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func request(class string, amounts ...string) resourceapi.ResourceClaimSpec {
	exactly := &resourceapi.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1}
	if len(amounts) > 0 {
		exactly.Capacity = &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{}}
	}
	for pair := range slices.Chunk(amounts, 2) {
		exactly.Capacity.Requests[resourceapi.QualifiedName(pair[0])] = resource.MustParse(pair[1])
	}
	return resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "gpu", Exactly: exactly}}}}
}

// take allocates a claim for good, and returns its offer and its memory, or "" if it does not fit.
func take(t *testing.T, n *offertest.Node, spec resourceapi.ResourceClaimSpec) string {
	t.Helper()
	claim, devices := n.Allocate(t, spec)
	if claim == nil {
		return ""
	}
	n.Keep(claim, devices)
	return fmt.Sprintf("%s %dMi", short(devices[0].Offer), devices[0].Memory)
}

func nodeOf(t *testing.T, config offer.Config, count int) *offertest.Node {
	t.Helper()
	config.Sizing = sriov.Exact
	n := offertest.WithConfig(t, config, slices.Repeat(flex, count)...)
	n.AddShippedClasses()
	return n
}

func TestSharesHaveALimit(t *testing.T) {
	for name, c := range map[string]struct {
		config     offer.Config
		gpus, want int
	}{
		"for a GPU":                             {gpus: 1, want: 128},
		"for a node":                            {gpus: 8, want: 256},
		"that an admin can raise":               {config: offer.Config{MaxShares: 200}, gpus: 1, want: 200},
		"that leaves room for all of the units": {config: offer.Config{SharedDevNum: 250}, gpus: 1, want: 250},
	} {
		t.Run(name, func(t *testing.T) {
			n, taken := nodeOf(t, c.config, c.gpus), 0
			for take(t, n, request(names.ClassShared, "millicores", "1")) != "" {
				taken++
			}
			assert.Equal(t, c.want, taken)
		})
	}
}

func TestALimitOnSharesRetiresNoOffer(t *testing.T) {
	released, next := machine{gpus: flex}.build(t), machine{gpus: flex}.build(t)
	for i := range released[firstUID].Offers {
		released[firstUID].Offers[i].MaxShares = 0
	}
	assert.Equal(t, next, offer.Merge(released, next, nil))
}

func TestAShareThatNamesNoMemoryKeepsOffABookedGPU(t *testing.T) {
	n, unsized := nodeOf(t, offer.Config{}, 2), request(names.ClassShared, "millicores", "10")
	assert.Equal(t, "03.0-shared 13000Mi", take(t, n, request(names.ClassShared, "memory", "13000Mi")))
	assert.Equal(t, "03.0-shared 0Mi", take(t, n, unsized))
	assert.Equal(t, "03.0-shared 1000Mi", take(t, n, request(names.ClassShared, "memory", "1000Mi")))
	assert.Equal(t, "04.0-shared 0Mi", take(t, n, unsized))
	assert.Equal(t, "03.0-shared 248Mi", take(t, n, request(names.ClassShared, "memory", "248Mi")))
	assert.Equal(t, "04.0-shared 14248Mi", take(t, n, request(names.ClassShared, "memory", "14248Mi")))
	assert.Equal(t, "", take(t, n, unsized))
}

func TestAShareThatNamesNoMemoryNeverBooksAny(t *testing.T) {
	n := nodeOf(t, offer.Config{}, 1)
	// The scheduler has seen a claim end, and the plugin has not yet.
	n.Keep(&resourceapi.ResourceClaim{}, []v1alpha2.AllocatedGpu{{UID: firstUID, Mode: v1alpha2.ModeShared, Memory: 14248}})
	assert.Equal(t, "", take(t, n, request(names.ClassShared)))
}

func TestConsumableShares(t *testing.T) {
	for value, c := range map[offer.ConsumableShares]struct {
		asks [][]string
		want []string
	}{
		"4":             {[][]string{{"shares", "2", "memory", "4Gi"}, nil, {"shares", "2"}, nil, nil}, []string{"4096Mi", "0Mi", "", "0Mi", ""}},
		offer.Unlimited: {[][]string{nil, nil, {"memory", "6Gi"}, {"shares", "2"}}, []string{"0Mi", "0Mi", "6144Mi", ""}},
		offer.ByMemory:  {[][]string{{"memory", "6Gi"}, nil, {"memory", "6Gi"}, {"memory", "6Gi"}}, []string{"6144Mi", "", "6144Mi", ""}},
	} {
		t.Run(string(value), func(t *testing.T) {
			n := offertest.WithFeatures(t, offer.Features{ConsumableShares: value}, flex...)
			n.AddClass("default", "", []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
				Expression: `device.attributes["gpu.intel.com"].mode == device.attributes["gpu.intel.com"].defaultMode`,
			}}})
			var got []string
			for _, amounts := range c.asks {
				got = append(got, strings.TrimPrefix(take(t, n, request("default", amounts...)), "03.0-shared "))
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestConsumableSharesAsAFlag(t *testing.T) {
	var value offer.ConsumableShares
	for text, want := range map[string]offer.ConsumableShares{"Disabled": "", "MEMORY": offer.ByMemory, "1000": "1000"} {
		assert.NoError(t, value.Set(text))
		assert.Equal(t, want, value)
	}
	for _, text := range []string{"0", "1001", "true", "-1"} {
		assert.ErrorContains(t, value.Set(text), "a number from 1 to 1000")
	}
}
