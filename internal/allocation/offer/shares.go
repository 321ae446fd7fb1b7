package offer

import (
	"cmp"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func (b *builder) addShared(memory uint64) {
	shared := Offer{Mode: v1alpha2.ModeShared, MaxShares: b.config.MaxShares}
	shared.MemoryMiB, shared.Millicores = shareRanges(min(memory, cmp.Or(b.config.MemoryBudgetMiB, memory)), b.gpu.Millicores)
	if count := min(b.config.SharedDevNum, b.gpu.Millicores); count > 1 {
		b.gpu.SharedDevNum, shared = count, inParts(shared, count)
	}
	b.add("-shared", shared)
}

// shareRanges has a share book at least a millicore: before 1.37, one that consumes nothing pays the
// counter again.
func shareRanges(memoryMiB, millicores uint64) (memory, time sriov.Range) {
	return sriov.Range{Total: memoryMiB, Max: memoryMiB, Step: 1}, sriov.Range{Total: millicores, Default: 1, Min: 1, Max: millicores, Step: 1}
}

// inParts lets just count shares of the default size fit. An extended resource can name no amount,
// so the default is all that sizes it.
func inParts(shared Offer, count uint64) Offer {
	shared.Millicores.Default = shared.Millicores.Total / count
	// Rounding down can leave room for more.
	if shared.Millicores.Total/shared.Millicores.Default > count {
		shared.MaxShares = min(cmp.Or(shared.MaxShares, count), count)
	}
	return shared
}
