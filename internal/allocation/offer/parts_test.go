package offer

import "testing"

func TestJustSharedDevNumDefaultSharesFit(t *testing.T) {
	for count := uint64(2); count <= 1000; count++ {
		var shared Offer
		shared.MemoryMiB, shared.Millicores = shareRanges(0, 1000)
		shared = inParts(shared, count)
		fit := 1000 / shared.Millicores.Default
		if shared.MaxShares > 0 {
			fit = min(fit, shared.MaxShares)
		}
		if fit != count || count <= 35 && shared.MaxShares > 0 {
			t.Errorf("with sharedDevNum %d, %d fit, under a cap of %d", count, fit, shared.MaxShares)
		}
	}
}
