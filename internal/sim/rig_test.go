package sim_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	pf0, vf1, vf2 = "0000:03:00.0", "0000:03:00.1", "0000:03:00.2"

	devices = "bus/pci/devices/"
	drivers = "bus/pci/drivers/"
	pf      = devices + pf0 + "/"
	igpu    = devices + "0000:00:02.0/"
	numVFs  = pf + "sriov_numvfs"
	admin   = pf + "sriov_admin/"
	iov     = pf + "drm/card1/iov/"
	debugfs = "kernel/debug/dri/" + pf0 + "/"

	b60     = "{preset: arc-pro-b60}"
	b60v618 = "{preset: arc-pro-b60, kernel: xe-6.18}"
	b60v619 = "{preset: arc-pro-b60, kernel: xe-6.19}"
	b60v72  = "{preset: arc-pro-b60, kernel: xe-7.2}"
	flex    = "{preset: flex-170}"
)

// rig drives a kernel and fails the test at the first surprise.
type rig struct {
	*sim.Kernel
	t *testing.T
}

// scenario is a table case: the GPUs of a machine file, and what happens on that machine.
type scenario struct {
	gpus   string
	delays sim.Delays
	run    func(r rig)
	want   []sim.ViolationKind
}

// play runs each scenario in a bubble, where delays cost no real time, and checks its violations.
func play(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, s.gpus, s.delays)
				s.run(r)
				var got []sim.ViolationKind
				for _, v := range r.Violations() {
					t.Log(v)
					got = append(got, v.Kind)
				}
				equal(t, "violations", got, s.want)
			})
		})
	}
}

func newRig(t *testing.T, gpus string, delays sim.Delays) rig {
	t.Helper()
	return bootRig(t, "gpus: ["+gpus+"]", delays)
}

func bootRig(t *testing.T, machine string, delays sim.Delays) rig {
	t.Helper()
	m, err := sim.ParseMachine([]byte(machine))
	assert.NoError(t, err)
	k, err := sim.New(m, sim.Options{Delays: delays})
	assert.NoError(t, err)
	return rig{k, t}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (r rig) must(err error) {
	r.t.Helper()
	assert.NoError(r.t, err)
}

func (r rig) is(err error, want syscall.Errno) {
	r.t.Helper()
	if pathErr, ok := errors.AsType[*fs.PathError](err); !ok || !errors.Is(pathErr.Err, want) {
		r.t.Fatalf("got error %v, want a path error around %q", err, want)
	}
}

func (r rig) try(name, value string) error { return r.Sysfs().WriteFile(name, []byte(value+"\n")) }

func (r rig) write(name, value string) { r.t.Helper(); r.must(r.try(name, value)) }

func (r rig) set(name string, value int) { r.t.Helper(); r.write(name, fmt.Sprint(value)) }

func (r rig) refuses(name, value string, want syscall.Errno) {
	r.t.Helper()
	r.is(r.try(name, value), want)
}

// start writes in the background, for writes that block.
func (r rig) start(name, value string) <-chan error {
	done := make(chan error, 1)
	go func() { done <- r.try(name, value) }()
	return done
}

func (r rig) read(name string) string {
	r.t.Helper()
	data, err := r.Sysfs().ReadFile(name)
	r.must(err)
	return strings.TrimSuffix(string(data), "\n")
}

func (r rig) reads(name, want string) { r.t.Helper(); equal(r.t, name, r.read(name), want) }

func (r rig) holds(name string, want int) { r.t.Helper(); r.reads(name, fmt.Sprint(want)) }

func (r rig) has(names ...string) {
	r.t.Helper()
	for _, name := range names {
		_, err := r.Sysfs().Stat(name)
		r.must(err)
	}
}

func (r rig) lacks(names ...string) {
	r.t.Helper()
	for _, name := range names {
		_, err := r.Sysfs().Lstat(name)
		r.is(err, syscall.ENOENT)
	}
}

func (r rig) driver(address string) string {
	target, err := r.Sysfs().ReadLink(devices + address + "/driver")
	if err != nil {
		return ""
	}
	return path.Base(target)
}

func (r rig) boundTo(address, want string) {
	r.t.Helper()
	equal(r.t, "driver of "+address, r.driver(address), want)
}

func (r rig) unbind(address string) { r.t.Helper(); r.write(devices+address+"/driver/unbind", address) }

func (r rig) bind(address, driver string) {
	r.t.Helper()
	r.write(devices+address+"/driver_override", driver)
	r.write(drivers+driver+"/bind", address)
}

func (r rig) vf(index int) sim.VFStatus { return r.Status().GPUs[0].VFs[index] }

func (r rig) open(node, tenant string) io.Closer {
	r.t.Helper()
	file, err := r.Open(node, tenant)
	r.must(err)
	return file
}

func (r rig) openVF(index int, tenant string) io.Closer {
	r.t.Helper()
	return r.open(r.vf(index).Nodes[0], tenant)
}

// useVF leaves the first VF dirty and closed.
func (r rig) useVF(tenant string) { r.t.Helper(); r.must(r.openVF(0, tenant).Close()) }

// enableXe enables VFs with a time slice through sriov_admin.
func (r rig) enableXe(count int) {
	r.t.Helper()
	r.set(admin+".bulk_profile/exec_quantum_ms", 16)
	r.set(numVFs, count)
}

// giveToVM moves a VF of an xe PF to vfio-pci by the book, and opens it.
func (r rig) giveToVM(index int) io.Closer {
	r.t.Helper()
	address := r.vf(index).Address
	r.unbind(address)
	r.set(fmt.Sprintf("%ssriov/vf%d/reset", debugfs, index+1), 1)
	r.bind(address, "vfio-pci")
	return r.openVF(index, "vm")
}

func (r rig) memory(node, driver string) [2]uint64 {
	r.t.Helper()
	total, visible, err := r.QueryMemory(node, driver)
	r.must(err)
	return [2]uint64{total / mib, visible / mib}
}
