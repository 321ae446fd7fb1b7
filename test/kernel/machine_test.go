package kernel

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
)

// patience is how long a call may take on an emulated, busy CPU before it counts as blocked.
const patience = time.Minute

// machine has a PF that allows 7 VFs. A test gets it bound, with no VFs and with autoprobe off.
type machine struct {
	pci.Bus
	pf pci.Function
	// native is the PF's own driver, and vfDriver one that takes its VFs for the host.
	native, vfDriver string
	// vfBAR is a BAR that the VFs have.
	vfBAR int
	// holds lists the ways in which a VM can have a function that is bound to VFIO.
	holds map[string]hold
	// sharingGroup returns a function that is not alone in its IOMMU group.
	sharingGroup func(*testing.T) pci.Function
}

type hold func(*testing.T, pci.Function) io.Closer

var machines = map[string]func(*testing.T) machine{"simulator": simulator}

func onEachMachine(t *testing.T, test func(*testing.T, machine)) {
	for name, start := range machines {
		t.Run(name, func(t *testing.T) { test(t, start(t)) })
	}
}

// enable returns the last of count new VFs.
func (m machine) enable(t *testing.T, count int) pci.Function {
	t.Helper()
	assert.NoError(t, m.pf.SetNumVFs(count))
	vf, err := m.pf.VF(count - 1)
	assert.NoError(t, err)
	return vf
}

// wantResult fails unless call returns, and with want in its chain.
func wantResult(t *testing.T, what string, want error, call func() error) {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		if !errors.Is(err, want) {
			t.Fatalf("%s: got %v, want %v", what, err, want)
		}
	case <-time.After(patience):
		t.Fatalf("%s blocks", what)
	}
}
