package control_test

import (
	"context"
	"net"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/control"
)

func TestClient(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	client := control.NewClient(dir)
	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	if err := client.Wait(brief); err == nil {
		t.Fatal("Wait succeeded without a simulator")
	}

	k, err := sim.New(sim.Machine{GPUs: []sim.GPU{{Preset: "flex-170", ExistingVFs: 1}}}, sim.Options{})
	assert.NoError(t, err)
	server := httptest.NewUnstartedServer(control.Handler(k, func() {}))
	assert.NoError(t, server.Listener.Close())
	server.Listener, err = (&net.ListenConfig{}).Listen(ctx, "unix", control.SocketPath(dir))
	assert.NoError(t, err)
	server.Start()
	defer server.Close()
	assert.NoError(t, client.Wait(ctx))

	bootID := k.Status().BootID
	assert.NoError(t, client.Reboot(ctx))
	status, err := client.Status(ctx)
	assert.NoError(t, err)
	if diff := cmp.Diff(k.Status(), status); diff != "" || status.BootID == bootID {
		t.Errorf("status after a reboot from %s is %+v (-want +got):\n%s", bootID, status, diff)
	}

	vanish := sim.Fault{Kind: sim.FaultVanish, Address: "0000:03:00.0"}
	assert.NoError(t, client.Inject(ctx, vanish))
	gone := k.Status().GPUs[0].Vanished
	assert.NoError(t, client.Clear(ctx, vanish))
	if !gone || k.Status().GPUs[0].Vanished {
		t.Error("the GPU did not vanish and return")
	}
	if err := client.Inject(ctx, sim.Fault{Kind: "fire"}); err == nil || !strings.HasPrefix(err.Error(), "inject fire: ") {
		t.Errorf("got %v, want the kernel's refusal", err)
	}
}

func TestParseErrno(t *testing.T) {
	for text, want := range map[string]syscall.Errno{"EBUSY": syscall.EBUSY, "eio": syscall.EIO, "12": syscall.ENOMEM, "0": 0, "": 0, "busy": 0} {
		if got, err := control.ParseErrno(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("ParseErrno(%q) = %d, %v, want %d", text, got, err, want)
		}
	}
}
