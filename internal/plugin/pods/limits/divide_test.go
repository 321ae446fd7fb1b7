package limits

import (
	"math/rand/v2"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

const (
	gpu, twoTiles      = "0000:03:00.0", "0000:04:00.0"
	vram, tile0, tile1 = "drm/" + gpu + "/vram0", "drm/" + twoTiles + "/vram0", "drm/" + twoTiles + "/vram1"
)

// sharesNamed takes a letter for each share.
func sharesNamed(ids string) map[string]Share {
	known := map[rune]Share{'a': {gpu, 90}, 'b': {gpu, 30}, '0': {gpu, 0}, 't': {twoTiles, 1 << 36}, 'i': {"0000:05:00.0", 90}}
	shares := map[string]Share{}
	for _, id := range ids {
		shares[string(id)] = known[id]
	}
	return shares
}

func holder(ids string, holds uint64) Holder {
	return Holder{Shares: sharesNamed(ids), Holds: Amounts{vram: holds}}
}

func TestDivide(t *testing.T) {
	regions := Regions{gpu: {vram: 1000}, twoTiles: {tile0: 3 << 35, tile1: 1 << 35}}
	for name, test := range map[string]struct {
		holders []Holder
		want    []Amounts
	}{
		"one container has all":                   {[]Holder{holder("a", 0)}, []Amounts{{vram: 90}}},
		"several have equal parts":                {[]Holder{holder("a", 0), holder("a", 29), holder("a", 0)}, []Amounts{{vram: 30}, {vram: 30}, {vram: 30}}},
		"one that holds more keeps it":            {[]Holder{holder("a", 0), holder("a", 70), holder("a", 0)}, []Amounts{{vram: 10}, {vram: 70}, {vram: 10}}},
		"one that is over cannot grow":            {[]Holder{holder("a", 100), holder("a", 0)}, []Amounts{{vram: 100}, {vram: 0}}},
		"two shares of a GPU add up":              {[]Holder{holder("ab", 0), holder("a", 0)}, []Amounts{{vram: 75}, {vram: 45}}},
		"a container fills its own share first":   {[]Holder{holder("ab", 75), holder("a", 0)}, []Amounts{{vram: 75}, {vram: 45}}},
		"shares of no size have what is unbooked": {[]Holder{holder("0", 0), holder("a0", 0), holder("b", 0)}, []Amounts{{vram: 160}, {vram: 250}, {vram: 30}}},
		"less what their like hold, in steps":     {[]Holder{holder("0", 105), holder("a0", 110), holder("0", 0)}, []Amounts{{vram: 140}, {vram: 150}, {vram: 40}}},
		"and one that is over cannot grow":        {[]Holder{holder("0", 500), holder("0", 0)}, []Amounts{{vram: 500}, {vram: 0}}},
		"tiles get parts by their sizes":          {[]Holder{holder("at", 0)}, []Amounts{{vram: 90, tile0: 3 << 34, tile1: 1 << 34}}},
		"a GPU with no region gets no limit":      {[]Holder{holder("i", 0)}, []Amounts{{}}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.want, Divide(test.holders, regions, map[string]uint64{gpu: 160}))
		})
	}
}

// Containers come, go and allocate up to their limits.
func TestThePartsNeverAddUpToMoreThanTheShare(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var holders []Holder
	for step := range 5000 {
		if i := random.IntN(6); i < len(holders) {
			holders = append(holders[:i], holders[i+1:]...)
		} else {
			holders = append(holders, holder("a", 0))
		}
		var sum uint64
		for i, limit := range Divide(holders, Regions{gpu: {vram: 1000}}, nil) {
			if sum += limit[vram]; sum > 90 || limit[vram] < holders[i].Holds[vram] {
				t.Fatalf("At step %d, holder %d of %v gets %d, which makes %d", step, i, holders, limit[vram], sum)
			}
			holders[i].Holds[vram] = random.Uint64N(limit[vram] + 1)
		}
	}
}

func TestCgroupDir(t *testing.T) {
	assert.Equal(t, "/kubepods/pod1/abc", cgroupDir("/kubepods/pod1/abc"))
	assert.Equal(t, "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/cri-containerd-abc.scope",
		cgroupDir("kubepods-burstable-pod1_2.slice:cri-containerd:abc"))
}
