// Package sim models the interface that Linux offers to Intel GPUs: sysfs, debugfs, device nodes
// and the DRM memory query.
//
// The model answers as the kernel would. Where the kernel lets a caller hurt a tenant, the model
// lets it too, and records a Violation.
//
// A Kernel is safe for concurrent use. It starts no goroutines and blocks only on its clock and
// on a sync.Cond, so it works inside a testing/synctest bubble.
package sim

import (
	"sync"
	"time"

	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot/record"
)

// Delays holds the time that kernel operations take. With the zero value nothing takes any.
type Delays struct {
	// Enable passes between provisioning VFs and adding the first.
	Enable time.Duration
	// Probe passes for each device that a driver binds.
	Probe time.Duration
	// Disable passes between removing VFs and resetting them.
	Disable time.Duration
	// Reset is the PCI half of a function level reset.
	Reset time.Duration
	// Scrub is how long a VF's memory takes to clear after its reset has returned.
	Scrub time.Duration
	// ScrubWait is the longest that an operation which awaits a scrub blocks before it gives up.
	ScrubWait time.Duration
	// Udev passes between a DRM node and its by-path link.
	Udev time.Duration
}

// RealDelays returns delays close to those of a real machine.
func RealDelays() Delays {
	return Delays{
		Enable:    100 * time.Millisecond,
		Probe:     20 * time.Millisecond,
		Disable:   time.Second,
		Reset:     100 * time.Millisecond,
		Scrub:     150 * time.Millisecond,
		ScrubWait: 5 * time.Second,
		Udev:      50 * time.Millisecond,
	}
}

// Options configures a Kernel.
type Options struct {
	// Clock measures the delays. Nil means real time.
	Clock  clock.Clock
	Delays Delays
}

// Kernel is a simulated machine.
type Kernel struct {
	specs       []spec
	iommu, vfio bool
	lockdown    bool
	snapshot    *record.Snapshot
	opts        Options

	// mu guards everything below, and all that host leads to. It is released during every wait.
	mu sync.Mutex
	// changed wakes operations that wait for a device lock, a VM or a fault to clear.
	changed     *sync.Cond
	host        *host
	dmem        bool
	boots       int
	writes      int
	wakeups     int
	perfEvents  int
	violations  []Violation
	subscribers map[chan Uevent]struct{}
}

// New boots m.
func New(m Machine, opts Options) (*Kernel, error) {
	specs, err := m.specs()
	if err != nil {
		return nil, err
	}
	if opts.Clock == nil {
		opts.Clock = clock.RealClock{}
	}
	k := &Kernel{
		specs: specs, iommu: ptr.Deref(m.IOMMU, true), vfio: ptr.Deref(m.VFIO, true),
		lockdown: m.Lockdown, snapshot: m.Snapshot, opts: opts, subscribers: map[chan Uevent]struct{}{},
	}
	k.changed = sync.NewCond(&k.mu)
	if k.host, err = boot(k); err != nil {
		return nil, err
	}
	return k, nil
}

// Reboot drops VFs, bindings, quotas, opens and faults, changes the boot ID and shifts the DRM
// and IOMMU numbers. Blocked writes fail with ENODEV. Violations and the counts are kept.
func (k *Kernel) Reboot() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.boots++
	k.host.down = true
	// Only the description can make a boot fail, and New has booted this one.
	k.host, _ = boot(k)
	k.changed.Broadcast()
}

// Writes counts the sysfs writes so far, failed ones included.
func (k *Kernel) Writes() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.writes
}
