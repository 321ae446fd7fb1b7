//go:build kernel

package kernel

import (
	"context"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/uevent"
)

func TestUevents(t *testing.T) {
	t.Run("host network", wantUevents)
	t.Run("pod network", func(t *testing.T) {
		// The thread stays locked, so it ends with the test and takes the namespace along.
		runtime.LockOSThread()
		assert.NoError(t, unix.Unshare(unix.CLONE_NEWNET))
		wantUevents(t)
	})
}

func wantUevents(t *testing.T) {
	m := guest(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	events, err := uevent.Listen(ctx)
	assert.NoError(t, err)
	await := func(action string, f pci.Function) {
		t.Helper()
		for event := range events {
			if event.Action == action && event.Address() == f.Address {
				return
			}
		}
		t.Fatalf("no %s event for %s", action, f.Address)
	}

	vf := m.enable(t, 1)
	await("add", vf)
	await("change", m.pf)
	assert.NoError(t, vf.Rebind(pci.VFIO, pci.VFIO))
	await("bind", vf)
	assert.NoError(t, vf.Unbind())
	await("unbind", vf)
	assert.NoError(t, m.pf.SetNumVFs(0))
	await("remove", vf)

	cancel()
	wantResult(t, "reading to the channel's end", nil, func() error {
		for open := true; open; {
			_, open = <-events
		}
		return nil
	})
}
