package compile

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const (
	// MaxFreeVFs is the most VF requests that are left free of each other. The scheduler tries
	// every assignment of requests to offers, so sixteen that just fail to fit make it time out.
	MaxFreeVFs = 4
	// smallestPoolMiB is less than any GPU has for its VFs.
	smallestPoolMiB = 4096
	// usualPoolMiB is less than most have.
	usualPoolMiB = 13000
)

// tier is a subrequest for the offers that meet some conditions.
type tier struct {
	name       string
	conditions []string
	millicores uint64
}

// timeTiers gives a VF that is sized by memory alone a matching part of the time: half if it takes
// half of the GPU's memory, and a quarter if it takes a quarter. The offer's default, 1/N, would be a
// surprise there. Each offer meets one tier, so the tiers add nothing to the search.
func timeTiers(memory uint64) []tier {
	onDemand := fmt.Sprintf("%s == %q", attribute(names.AttrMode), v1alpha2.ModeVF)
	var tiers []tier
	var above []string
	for _, part := range []struct {
		name    string
		divisor uint64
	}{{"vf-half", 2}, {"vf-quarter", 4}} {
		if pool := memory * part.divisor; pool > smallestPoolMiB {
			tiers = append(tiers, tier{part.name, slices.Concat([]string{onDemand, memoryIs("<=", pool)}, above), sriov.Millicores / part.divisor})
			above = []string{memoryIs(">", pool)}
		}
	}
	rest := tier{name: string(v1alpha2.ModeVF)}
	if above != nil {
		rest.conditions = []string{anyOf([]string{"!(" + onDemand + ")", above[0]})}
	}
	// The scheduler passes over every offer for a tier that none meets, so the likeliest goes first.
	if tiers = append(tiers, rest); 4*memory < usualPoolMiB {
		slices.Reverse(tiers)
	}
	return tiers
}

// vfRequests makes a request for each device, because one request takes at most one VF of an offer.
func vfRequests(spec v1alpha2.GpuClaimParametersSpec, ways []way, groupSize int) resourceapi.DeviceClaim {
	var claim resourceapi.DeviceClaim
	var vfs [][]string
	var shares []string
	for i := range spec.Count {
		request := resourceapi.DeviceRequest{Name: requestName}
		if spec.Count > 1 {
			request.Name = fmt.Sprintf("%s-%d", requestName, i)
		}
		var vfNames []string
		for _, w := range ways {
			for _, sub := range alternatives(spec, w) {
				request.FirstAvailable = append(request.FirstAvailable, sub)
				switch w.mode {
				case v1alpha2.ModeVF:
					vfNames = append(vfNames, request.Name+"/"+sub.Name)
				case v1alpha2.ModeShared:
					shares = append(shares, request.Name+"/"+sub.Name)
				}
			}
		}
		if len(request.FirstAvailable) == 1 {
			request.Exactly, request.FirstAvailable, vfNames = exactly(request.FirstAvailable[0]), nil, []string{request.Name}
		}
		claim.Requests, vfs = append(claim.Requests, request), append(vfs, vfNames)
	}

	for group := range slices.Chunk(vfs, groupSize) {
		if len(group) > 1 {
			claim.Constraints = append(claim.Constraints, resourceapi.DeviceConstraint{Requests: slices.Concat(group...), MatchAttribute: qualified(names.AttrParentUID)})
		}
	}
	// Two shares of one GPU would be one device.
	if len(shares) > 1 {
		claim.Constraints = append(claim.Constraints, resourceapi.DeviceConstraint{Requests: shares, DistinctAttribute: qualified(names.AttrUID)})
	}
	return claim
}

func qualified(attribute string) *resourceapi.FullyQualifiedName {
	return new(resourceapi.FullyQualifiedName(names.Driver + "/" + attribute))
}

// groupSize returns how many VFs to tie to one GPU: enough to leave MaxFreeVFs groups, but no more
// than the smallest GPU that can have such a VF at all would hold.
func groupSize(spec v1alpha2.GpuClaimParametersSpec, cluster Cluster) int {
	size := (spec.Count + MaxFreeVFs - 1) / MaxFreeVFs
	if size == 1 {
		return 1
	}
	// Memory is rounded up to 2 MiB on each of up to two tiles.
	memory := (spec.Memory + 3) / 4 * 4
	for _, gpu := range cluster.GPUs() {
		var room uint64
		for _, offer := range gpu.Offers {
			if offer.Mode != v1alpha2.ModeVF || spec.Memory > offer.MaxVFMemory {
				continue
			}
			fits := min(offer.VFCount, sriov.Millicores/max(1, spec.Millicores))
			if memory > 0 {
				fits = min(fits, offer.Memory/min(memory, offer.MaxVFMemory))
			}
			room = max(room, fits)
		}
		if room > 0 {
			size = min(size, room)
		}
	}
	return int(size)
}
