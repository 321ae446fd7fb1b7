package worker

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func TestNextMove(t *testing.T) {
	a, b, c := checkpoint.Tenancy{Claim: "a"}, checkpoint.Tenancy{Claim: "b"}, checkpoint.Tenancy{Claim: "c"}
	three := Desired{VFCount: 3, Tenancies: map[int]checkpoint.Tenancy{0: a, 1: b, 2: c}}
	enabled := sriov.PF{NumVFs: 3, VFs: []sriov.VF{{Driver: "xe"}, {}, {}}}
	aIsReady := &checkpoint.VFs{Count: 3, Slots: map[int]checkpoint.Slot{0: {Tenancy: a, Ready: true}}}
	for name, test := range map[string]struct {
		observation
		want string
	}{
		"leaves an idle GPU alone":           {observation{}, "nothing"},
		"and VFs that someone else has made": {observation{pf: enabled, desired: three}, ErrForeignVFs.Error()},
		"or has made in place of ours":       {observation{pf: sriov.PF{NumVFs: 2}, desired: three, record: aIsReady}, "nothing"},
		"provisions new VFs together":        {observation{desired: three}, "3 VFs, hold [], provision [0 1 2]"},
		"holds one that is ready":            {observation{pf: enabled, desired: three, record: aIsReady}, "3 VFs, hold [0], provision [1 2]"},
		"and one that a VM has left open":    {observation{pf: enabled, desired: three, record: aIsReady, inVM: []int{1}}, "3 VFs, hold [0 1], provision [2]"},
		"puts a new VF before a failed one":  {observation{pf: enabled, desired: three, record: aIsReady, failed: map[checkpoint.Tenancy]bool{b: true}}, "3 VFs, hold [0], provision [2]"},
		"tries failed ones one at a time":    {observation{pf: enabled, desired: three, record: aIsReady, failed: map[checkpoint.Tenancy]bool{b: true, c: true}}, "3 VFs, hold [0], provision [1]"},
		"and only when they are due":         {observation{pf: enabled, desired: three, record: aIsReady, failed: map[checkpoint.Tenancy]bool{b: false, c: false}}, "3 VFs, hold [0], provision []"},
		"lets VFs linger":                    {observation{pf: enabled, record: aIsReady}, "3 VFs, hold [], provision []"},
		"until their time is up":             {observation{pf: enabled, record: aIsReady, lingered: true}, "0 VFs, hold [], provision []"},
		"or a claim needs the GPU undivided": {observation{pf: enabled, record: aIsReady, desired: Desired{Undivided: true}}, "0 VFs, hold [], provision []"},
	} {
		t.Run(name, func(t *testing.T) {
			m, err := nextMove(test.observation)
			got := "nothing"
			if err != nil {
				got = err.Error()
			} else if m.record != nil {
				got = fmt.Sprintf("%d VFs, hold %v, provision %v", m.layout.Count, m.layout.Held, slices.Sorted(maps.Keys(m.layout.Provision)))
			}
			assert.Equal(t, test.want, got)
			for index := range m.layout.Provision {
				assert.Equal(t, checkpoint.Slot{Tenancy: three.Tenancies[index]}, m.record.Slots[index])
			}
		})
	}
}

func TestBackoffDoublesUpToALimit(t *testing.T) {
	var b backoff
	var seconds []float64
	now := time.Now()
	for range 100 {
		b = b.next(now)
		seconds = append(seconds, b.until.Sub(now).Seconds())
	}
	assert.Equal(t, []float64{0.5, 1, 2, 4, 8, 16, 30}, slices.Compact(seconds))
}
