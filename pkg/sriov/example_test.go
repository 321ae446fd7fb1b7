package sriov_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// This makes one of four VFs ready, with 2 GiB and a quarter of the GPU's time.
func Example() {
	// On a real machine, use sriov.Open("/sys", "/dev").
	kernel, err := sim.New(sim.Machine{GPUs: []sim.GPU{{Preset: "flex-170"}}}, sim.Options{})
	if err != nil {
		log.Fatal(err)
	}
	host := sriov.NewHost(kernel.Sysfs(), kernel.Devfs(), kernel, clock.RealClock{})

	pf, err := host.Observe("0000:03:00.0")
	if err != nil {
		log.Fatal(err)
	}
	change, err := sriov.Plan(pf, sriov.Layout{
		Count:     4,
		Provision: map[int]sriov.Size{0: {MemoryMiB: 2048, Millicores: 250}},
		Restore:   pf.Settings,
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := host.Apply(context.Background(), change); err != nil {
		log.Fatal(err)
	}
	for _, step := range change.Steps {
		fmt.Println(step)
	}
	// Output:
	// set autoprobe to false
	// set the PF's time slice to 20 ms
	// set automatic provisioning to false
	// set the quota of VF 0 to 2048 MiB
	// set the number of VFs to 4
	// set the time slice of VF 0 to 16 ms
	// set the driver override of VF 0
	// bind VF 0
	// verify VF 0
}
