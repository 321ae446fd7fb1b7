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
	// Bytes is 0 if the claim names no amount. Such a share has no limit.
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

// Divide returns the limits of each holder, in their order.
//
// The parts of a share are equal, except that nobody gets less than it holds: the kernel would ignore
// that limit, and keep the earlier one. The others then divide the rest. A share is spread over a
// GPU's tiles by their sizes.
func Divide(holders []Holder, regions Regions) []Amounts {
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
			pools, holds := map[string]*pool{}, map[int]uint64{}
			for i, holder := range holders {
				for id, share := range holder.limitedOn(address) {
					if pools[id] == nil {
						high, low := bits.Mul64(share.Bytes, capacity)
						size, _ := bits.Div64(high, low, total)
						pools[id] = &pool{room: size, parts: map[int]uint64{}}
					}
					pools[id].parts[i], holds[i] = 0, holder.Holds[region]
				}
			}
			for i, limit := range divideRegion(pools, holds) {
				limits[i][region] = limit
			}
		}
	}
	return limits
}

// limitedOn returns the holder's shares of a GPU, or none if one of them has no limit.
func (h Holder) limitedOn(address string) map[string]Share {
	shares := map[string]Share{}
	for id, share := range h.Shares {
		if share.Address != address {
			continue
		}
		if shares[id] = share; share.Bytes == 0 {
			return nil
		}
	}
	return shares
}

// pool is one share of one region. parts is by holder.
type pool struct {
	room  uint64
	parts map[int]uint64
}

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
