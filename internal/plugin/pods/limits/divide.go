// Package limits turns the memory of shares into limits of the dmem cgroup controller, through NRI.
//
// The containers of a claim have no cgroup in common, since they may be in several pods. So each gets
// a part of the share, and the parts add up to it.
package limits

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
)

// Share is one allocation of a shared GPU.
type Share struct {
	Address string
	// Bytes is 0 if the claim names no amount. Such shares have together what nobody has booked.
	Bytes uint64
}

// Amounts holds bytes by dmem region, such as drm/0000:03:00.0/vram0.
type Amounts map[string]uint64

// Regions holds the capacity of each tile of each GPU, by PCI address.
type Regions map[string]Amounts

// Holder is a container that has shares.
type Holder struct {
	// Shares is by an ID that is the same for all holders of a share.
	Shares map[string]Share
	// Holds is what the container has allocated.
	Holds Amounts
}

// Divide returns the limits of each holder, in their order. unbooked is in bytes, by PCI address.
//
// The parts of a share are equal, except that nobody gets less than it holds: the kernel would ignore
// that limit, and keep the earlier one. The others then divide the rest. A share is spread over a
// GPU's tiles by their sizes.
func Divide(holders []Holder, regions Regions, unbooked map[string]uint64) []Amounts {
	limits := make([]Amounts, len(holders))
	for i := range limits {
		limits[i] = Amounts{}
	}
	for address, tiles := range regions {
		var total uint64
		for _, capacity := range tiles {
			total += capacity
		}
		for region, capacity := range tiles {
			ofTile := func(bytes uint64) uint64 {
				high, low := bits.Mul64(min(bytes, total), capacity)
				size, _ := bits.Div64(high, low, total)
				return size
			}
			pools, holds, unsized := map[string]*pool{}, map[int]uint64{}, map[int]bool{}
			for i, holder := range holders {
				for id, share := range holder.Shares {
					if share.Address != address {
						continue
					}
					holds[i] = holder.Holds[region]
					if share.Bytes == 0 {
						unsized[i] = true
						continue
					}
					if pools[id] == nil {
						pools[id] = &pool{room: ofTile(share.Bytes), parts: map[int]uint64{}}
					}
					pools[id].parts[i] = 0
				}
			}
			divided := divideRegion(pools, holds)
			if bytes, known := unbooked[address]; known {
				addUnbooked(divided, holds, unsized, ofTile(bytes))
			} else {
				maps.DeleteFunc(divided, func(i int, _ uint64) bool { return unsized[i] })
			}
			for i, limit := range divided {
				limits[i][region] = limit
			}
		}
	}
	return limits
}

// unbookedSteps keeps a limit from changing with each buffer that another container allocates.
const unbookedSteps = 16

// addUnbooked lets each holder of a share that names no memory have what its like do not hold of the
// unbooked memory. Equal parts would hold a busy container to the size of its idle neighbours.
func addUnbooked(limits, uncovered map[int]uint64, unsized map[int]bool, unbooked uint64) {
	var held uint64
	for i := range unsized {
		held += uncovered[i]
	}
	step := max(1, unbooked/unbookedSteps)
	for i := range unsized {
		others := (held - uncovered[i]) / step * step
		limits[i] += unbooked - min(unbooked, others+uncovered[i])
	}
}

// pool is one share of one region. parts is by holder.
type pool struct {
	room  uint64
	parts map[int]uint64
}

// divideRegion leaves in uncovered what each holder has beyond its shares.
func divideRegion(pools map[string]*pool, uncovered map[int]uint64) map[int]uint64 {
	ids := slices.Sorted(maps.Keys(pools))
	// What a holder has goes to its equal parts first, so that it takes from others only what it must.
	for _, id := range ids {
		pools[id].cover(uncovered, pools[id].room/uint64(len(pools[id].parts)))
	}
	for _, id := range ids {
		pools[id].cover(uncovered, pools[id].room)
	}
	limits := maps.Clone(uncovered)
	for _, p := range pools {
		p.level()
		for i, part := range p.parts {
			limits[i] += part
		}
	}
	return limits
}

func (p *pool) cover(uncovered map[int]uint64, most uint64) {
	for _, i := range slices.Sorted(maps.Keys(p.parts)) {
		taken := min(uncovered[i], most, p.room)
		p.parts[i], p.room, uncovered[i] = p.parts[i]+taken, p.room-taken, uncovered[i]-taken
	}
}

// level raises the smallest parts until the room is used up.
func (p *pool) level() {
	order := slices.SortedFunc(maps.Keys(p.parts), func(a, b int) int { return cmp.Or(cmp.Compare(p.parts[b], p.parts[a]), cmp.Compare(a, b)) })
	left := p.room
	for _, part := range p.parts {
		left += part
	}
	for done, i := range order {
		// Rounding down, and to the same figure for all, keeps the outcome the same whatever each holds.
		if equal := left / uint64(len(order)-done); p.parts[i] <= equal {
			for _, rest := range order[done:] {
				p.parts[rest] = equal
			}
			return
		}
		left -= p.parts[i]
	}
}
