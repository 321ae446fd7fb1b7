package sriov_test

import (
	"slices"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func TestEveryPartitionCanBeProvisioned(t *testing.T) {
	simtest.Each(t, simtest.Every(), func(t *testing.T, gpu sim.GPU) {
		r := newRig(t, gpu)
		capable := gpu.Preset != "arc-a770" && gpu.Kernel != sim.KernelI915Upstream
		for _, sizing := range slices.Compact([]sriov.Sizing{sriov.Equal, r.gpu.Sizing(sriov.Exact)}) {
			if counts := r.gpu.DefaultCounts(sizing); (len(counts) > 0) != capable || len(counts) > 3 {
				t.Errorf("the default %s counts are %v", sizing, counts)
			}
			for count := 1; count <= r.gpu.TotalVFs; count++ {
				if partition, err := r.gpu.Partition(count, sizing); err == nil {
					r.fill(partition)
				}
			}
		}
	})
}

// fill hands out all of a partition's memory, in VFs that are as large as they may be.
func (r *rig) fill(p sriov.Partition) {
	r.t.Helper()
	layout := sriov.Layout{Count: p.Count, Provision: map[int]sriov.Size{}}
	left := p.MemoryMiB.Total
	for index := range p.Count {
		memory := min(p.MemoryMiB.Max, left-uint64(p.Count-1-index)*p.MemoryMiB.Min)
		layout.Provision[index], left = sriov.Size{MemoryMiB: memory, Millicores: p.Millicores.Min}, left-memory
	}
	if err := r.ensure(layout); err != nil {
		r.t.Fatalf("%+v: %v", p, err)
	}
	for _, vf := range r.GPU(r.address).VFs {
		if want := layout.Provision[vf.Index].MemoryMiB; uint64(vf.MemoryMiB) < want {
			r.t.Errorf("%+v: VF %d has %d MiB, want %d", p, vf.Index, vf.MemoryMiB, want)
		}
		file, err := r.Open(vf.Nodes[0], "tenant")
		assert.NoError(r.t, err)
		assert.NoError(r.t, file.Close())
	}
	r.tearDown()
}

func TestPartitionRefuses(t *testing.T) {
	automatic := sriov.Support{Interface: sriov.XeAdmin, TotalVFs: 7, BARWindowMiB: 8192}
	for name, test := range map[string]struct {
		gpu    sriov.GPU
		count  int
		sizing sriov.Sizing
		want   string
	}{
		"a GPU without SR-IOV":             {sriov.GPU{}, 1, sriov.Equal, "no usable SR-IOV"},
		"no VFs":                           {sriov.GPU{Support: automatic}, 0, sriov.Equal, "between 1 and"},
		"too many VFs":                     {sriov.GPU{Support: automatic}, 8, sriov.Equal, "limit of 7"},
		"exact sizes without quotas":       {sriov.GPU{Support: automatic}, 2, sriov.Exact, "not possible"},
		"VFs that would outgrow their BAR": {sriov.GPU{Support: automatic, MemoryMiB: 24480}, 2, sriov.Equal, "behind a BAR of 4096 MiB"},
		"VFs that would get no memory":     {sriov.GPU{Support: automatic, MemoryMiB: 512}, 2, sriov.Equal, "too little"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := test.gpu.Partition(test.count, test.sizing)
			assert.ErrorContains(t, err, test.want)
		})
	}
}
