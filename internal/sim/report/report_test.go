package report_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/report"
)

func TestStatus(t *testing.T) {
	k, err := sim.New(sim.Machine{GPUs: []sim.GPU{{Preset: "arc-pro-b60"}}}, sim.Options{})
	assert.NoError(t, err)
	assert.NoError(t, k.Sysfs().WriteFile("bus/pci/devices/0000:03:00.0/sriov_numvfs", []byte("1")))
	if _, err := k.Open("card2", "train"); err != nil {
		t.Fatal(err)
	}
	const want = `ADDRESS       FUNCTION              DRIVER  NODES             MEMORY     QUANTUM  STATE  TENANTS
0000:03:00.0  arc-pro-b60 (xe-7.1)  xe      renderD128,card1  24480 MiB  0 ms     1 VFs  -
0000:03:00.1    virtfn0             xe      renderD129,card2  8192 MiB   0 ms     dirty  train

Violations: 1
  no-time-slice on 0000:03:00.1: opened by train with exec_quantum_ms 0
Changes since boot: 7
`
	if diff := cmp.Diff(want, report.Status(k.Status())); diff != "" {
		t.Errorf("status (-want +got):\n%s", diff)
	}
}
