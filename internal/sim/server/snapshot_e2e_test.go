//go:build e2e

package server_test

import (
	"os"
	"path/filepath"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot"
)

func testSnapshot(s *simulator) {
	s.is(s.write(pf+"sriov_numvfs", "2"), nil)
	machine, err := drm.Open(s.path("sys"), s.path("dev"))
	s.is(err, nil)
	taken, err := snapshot.Take(machine)
	s.is(err, nil)
	taken.Functions[gpu].Sysfs.Put("device", 0o444, "0xe212")
	taken.Functions[gpu].Sysfs.Put("hwmon/hwmon0/temp2_crit", 0o444, "125000")
	text, err := taken.Marshal()
	s.is(err, nil)
	file := filepath.Join(s.t.TempDir(), "snapshot.yaml")
	s.is(os.WriteFile(file, text, 0o644), nil)

	s.stop()
	s.machine = "--machine=" + file
	s.start()
	s.logs("0xe212, so it behaves as arc-pro-b60")
	s.logs("temp2_crit was -r--r--r-- 125000")
	s.reads(pf+"device", "0xe212")
	s.reads(pf+"sriov_numvfs", "2")
	s.is(s.write(pf+"sriov_numvfs", "0"), nil)
	s.is(s.write(pf+"sriov_numvfs", "4"), nil)
	s.reads(pf+"virtfn3/vendor", "0x8086")
}
