package sriov

import (
	"fmt"
	"math/bits"
	"slices"
)

// Millicores is all of a GPU's time.
const Millicores = 1000

// minMemoryMiB is the smallest VF made in exact sizing. A VF's driver needs memory of its own, and
// Intel's smallest profile is not much larger.
const minMemoryMiB = 256

// Sizing is a way to divide a GPU among its VFs.
type Sizing string

const (
	// Exact gives each VF the size that its claim asks for. It needs [Support.Sizable].
	Exact Sizing = "exact"
	// Equal gives each of N VFs 1/N of the GPU.
	Equal Sizing = "equal"
)

// GPU holds what sizes depend on.
type GPU struct {
	DeviceID uint16
	// MemoryMiB is the GPU's local memory, 0 if it has none.
	MemoryMiB uint64
	Support
}

// Range says how much of one resource a VF can have.
type Range struct {
	// Total is for all VFs together.
	Total uint64 `json:"total"`
	// A VF gets Default, or Min plus a multiple of Step, up to Max.
	Default uint64 `json:"default"`
	Min     uint64 `json:"min"`
	Max     uint64 `json:"max"`
	Step    uint64 `json:"step"`
}

// Partition is a GPU with a certain number of VFs enabled. A VF never gets less than it says.
type Partition struct {
	Count      int
	Sizing     Sizing
	MemoryMiB  Range
	Millicores Range
}

// Sizing returns preferred if the kernel can do that, and otherwise Equal.
func (g GPU) Sizing(preferred Sizing) Sizing {
	if preferred == Exact && g.Sizable {
		return Exact
	}
	return Equal
}

// Partition works out the sizes that VFs can have when count of them are enabled.
func (g GPU) Partition(count int, sizing Sizing) (Partition, error) {
	switch {
	case g.Interface == "":
		return Partition{}, ErrUnsupported
	case count < 1 || count > min(g.TotalVFs, Millicores):
		return Partition{}, fmt.Errorf("%d VFs are not between 1 and the GPU's limit of %d", count, g.TotalVFs)
	case g.Sizing(sizing) != sizing:
		return Partition{}, fmt.Errorf("sizing %q is not possible through %s", sizing, g.Interface)
	}
	memory, err := g.memoryRange(uint64(count))
	if err != nil {
		return Partition{}, err
	}
	// The shortest slice is 1 ms; a VF that booked less would get more than it booked.
	period, share := profileOf(g.DeviceID).periodMs, Millicores/uint64(count)
	time := Range{Total: Millicores, Default: share, Min: min(share, (Millicores+period-1)/period), Max: Millicores, Step: 1}
	if sizing == Equal {
		memory, time = only(memory.Default, uint64(count)), only(share, uint64(count))
	}
	return Partition{Count: count, Sizing: sizing, MemoryMiB: memory, Millicores: time}, nil
}

func only(value, count uint64) Range {
	return Range{Total: value * count, Default: value, Min: value, Max: value}
}

func (g GPU) memoryRange(count uint64) (Range, error) {
	if g.MemoryMiB == 0 {
		return Range{}, nil
	}
	// The kernel rounds each tile's quota up to 2 MiB.
	step := 2 * uint64(max(1, g.Tiles))
	pool := profileOf(g.DeviceID).poolMiB(g.MemoryMiB)
	if !g.Sizable {
		// The kernel divides what is free at that moment, and the PF has some in use.
		pool = min(pool, carefulPoolMiB(g.MemoryMiB))
	}
	pool = pool / step * step
	largest := min(pool, g.barMiB(count)) / step * step
	share := min(pool/count/step*step, largest)
	if !g.Sizable {
		// The kernel hands out all that is free, whatever the BAR can show.
		automatic := (g.MemoryMiB - min(g.MemoryMiB, pfSpareMiB)) / count
		if automatic > g.barMiB(count) {
			return Range{}, fmt.Errorf("each of %d VFs would get %d MiB behind a BAR of %d MiB", count, automatic, g.barMiB(count))
		}
		// Some kernels with only this interface round down to a power of two, and no file tells.
		if g.Interface == XeDebugfs {
			share = floorPowerOfTwo(share)
		}
	}
	if share == 0 {
		return Range{}, fmt.Errorf("%d MiB are too little for %d VFs", g.MemoryMiB, count)
	}
	return Range{Total: pool, Default: share, Min: min(minMemoryMiB, share), Max: largest, Step: step}, nil
}

// barMiB is the most memory that one of count VFs can show to the CPU. Compute libraries refuse an
// xe VF that has more, and the backport shrinks it or lets it reach into the next VF.
func (g GPU) barMiB(count uint64) uint64 {
	if g.BARWindowMiB == 0 {
		return g.MemoryMiB
	}
	return floorPowerOfTwo(g.BARWindowMiB / count)
}

func floorPowerOfTwo(n uint64) uint64 {
	return 1 << bits.Len64(n) >> 1
}

// DefaultCounts returns up to three VF counts that suit the GPU, largest first.
func (g GPU) DefaultCounts(sizing Sizing) []int {
	p := profileOf(g.DeviceID)
	var counts []int
	if sizing == Exact {
		// More VFs mean smaller BARs. Take the most that still allow a VF with a quarter of the
		// memory, with half, and with all of it.
		for _, divisor := range []uint64{4, 2, 1} {
			counts = append(counts, g.mostVFs(min(p.exactCount, g.TotalVFs), divisor))
		}
	} else {
		for _, count := range p.equalCounts {
			counts = append(counts, min(count, g.TotalVFs))
		}
	}
	return slices.DeleteFunc(slices.Compact(counts), func(count int) bool {
		_, err := g.Partition(count, sizing)
		return err != nil
	})
}

func (g GPU) mostVFs(limit int, divisor uint64) int {
	for count := limit; count > 1; count-- {
		partition, err := g.Partition(count, Exact)
		if err == nil && partition.MemoryMiB.Max >= partition.MemoryMiB.Total/divisor {
			return count
		}
	}
	return 1
}
