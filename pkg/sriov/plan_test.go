package sriov_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

var (
	atBoot  = sriov.Settings{Autoprobe: true, AutoProvisioning: true}
	running = sriov.VF{Address: "vf", Driver: "xe", Override: "xe", Quota: sriov.Quota{MemoryBytes: 1 << 30}, Slice: sriov.TimeSlice{QuantumMs: 25}}
	idle    = sriov.VF{Address: "vf"}
	oneGiB  = sriov.Size{MemoryMiB: 1024, Millicores: 250}
)

// b60 returns a GPU on xe with these VFs enabled.
func b60(vfs ...sriov.VF) sriov.PF {
	pf := sriov.PF{
		Address: simtest.First, DeviceID: 0xe211, Driver: "xe", NumVFs: len(vfs), VFs: make([]sriov.VF, 7),
		Support:  sriov.Support{Interface: sriov.XeAdmin, TotalVFs: 7, Sizable: true, Tiles: 1},
		Settings: sriov.Settings{Autoprobe: true},
	}
	if copy(pf.VFs, vfs) > 0 {
		pf.Settings = sriov.Settings{Slice: sriov.TimeSlice{QuantumMs: 20, TimeoutUs: 20_000}}
	}
	return pf
}

func TestPlan(t *testing.T) {
	staged := b60()
	staged.VFs[5].Quota.MemoryBytes = 1 << 30
	for name, test := range map[string]struct {
		pf     sriov.PF
		layout sriov.Layout
		want   []string
	}{
		"does nothing to a GPU that has no VFs and needs none": {pf: b60(), layout: sriov.Layout{Restore: atBoot}},
		"does nothing to held and idle VFs":                    {pf: b60(running, idle), layout: sriov.Layout{Count: 2, Held: []int{0}}},
		"stages a quota before it enables, and scrubs before it binds": {
			pf: b60(), layout: sriov.Layout{Count: 2, Provision: map[int]sriov.Size{1: oneGiB}},
			want: []string{
				"set autoprobe to false", "set the PF's time slice to 20 ms", "set the quota of VF 1 to 1024 MiB", "set the number of VFs to 2",
				"reset VF 1", "await the scrub of VF 1", "set the time slice of VF 1 to 25 ms", "set the driver override of VF 1", "bind VF 1", "verify VF 1",
			},
		},
		"scrubs released VFs together, before it frees their memory": {
			pf: b60(running, running, running), layout: sriov.Layout{Count: 3, Held: []int{1}},
			want: []string{
				"unbind VF 0", "unbind VF 2", "reset VF 0", "reset VF 2", "await the scrub of VF 0", "await the scrub of VF 2",
				"set the quota of VF 0 to 0 MiB", "set the time slice of VF 0 to 0 ms", "clear the driver override of VF 0",
				"set the quota of VF 2 to 0 MiB", "set the time slice of VF 2 to 0 ms", "clear the driver override of VF 2",
			},
		},
		"scrubs a VF that a crash left unbound": {
			pf: b60(sriov.VF{Address: "vf", Override: "xe"}), layout: sriov.Layout{Count: 1},
			want: []string{"reset VF 0", "await the scrub of VF 0", "clear the driver override of VF 0"},
		},
		"restores the PF after its last VF": {
			pf: b60(idle), layout: sriov.Layout{Restore: atBoot},
			want: []string{"set the number of VFs to 0", "set autoprobe to true", "set the PF's time slice to 0 ms"},
		},
		"frees a quota that has no VF": {pf: staged, layout: sriov.Layout{Restore: atBoot}, want: []string{"set the quota of VF 5 to 0 MiB"}},
	} {
		t.Run(name, func(t *testing.T) {
			change, err := sriov.Plan(test.pf, test.layout)
			assert.NoError(t, err)
			var got []string
			for _, step := range change.Steps {
				got = append(got, step.String())
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestPlanRefuses(t *testing.T) {
	first := map[int]sriov.Size{0: oneGiB}
	for name, test := range map[string]struct {
		pf     sriov.PF
		layout sriov.Layout
		want   string
		inUse  bool
	}{
		"a GPU without SR-IOV":                {want: sriov.ErrUnsupported.Error()},
		"more VFs than the GPU can have":      {pf: b60(), layout: sriov.Layout{Count: 8, Provision: first}, want: "limit is 7"},
		"a negative count":                    {pf: b60(), layout: sriov.Layout{Count: -1}, want: "limit is 7"},
		"to enable VFs for nobody":            {pf: b60(), layout: sriov.Layout{Count: 2}, want: "only to provision"},
		"a VF beyond the count":               {pf: b60(), layout: sriov.Layout{Count: 2, Provision: map[int]sriov.Size{2: oneGiB}}, want: "no VF 2"},
		"to change the count under a claim":   {pf: b60(idle, running), layout: sriov.Layout{Count: 4, Held: []int{1}, Provision: first}, want: "holds VF 1", inUse: true},
		"to provision a VF that a claim has":  {pf: b60(running), layout: sriov.Layout{Count: 1, Held: []int{0}, Provision: first}, want: "holds VF 0", inUse: true},
		"to remove a VF that a VM might have": {pf: b60(sriov.VF{Address: "vf", Driver: "vfio-pci"}), want: "bound to vfio-pci", inUse: true},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := sriov.Plan(test.pf, test.layout)
			assert.ErrorContains(t, err, test.want)
			if errors.Is(err, sriov.ErrInUse) != test.inUse {
				t.Errorf("%v: want ErrInUse to be %t", err, test.inUse)
			}
		})
	}
}
