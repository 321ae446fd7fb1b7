package drm_test

import (
	"fmt"
	"io/fs"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/uevent"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// The poll does not reach a second tile, so there the uevent must stand.
func TestAWedgeOnTheBackportIsSeenAndStays(t *testing.T) {
	for name, test := range map[string]struct {
		preset string
		gt     int
		noPoll bool
	}{
		"without access to the node": {preset: "flex-170", noPoll: true},
		"on the first tile":          {preset: "max-1550"},
		"on the second tile":         {preset: "max-1550", gt: 1},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			kernel := simtest.Boot(t, sim.GPU{Preset: test.preset})
			machine, uid := kernel.DRM(), simtest.First+"-"+kernel.GPU(simtest.First).DeviceID.String()
			if test.noPoll {
				machine.Pinger = noPing{}
			}
			monitor := health.New(health.Config{Machine: machine, Clock: clock.RealClock{}, ClearAfter: time.Minute, Changed: func(_, _ health.Reasons) {}}, nil, nil)
			events, cancel := kernel.Uevents()
			defer cancel()
			isWedgedLater := func() bool {
				for range 10 {
					for len(events) > 0 {
						event := <-events
						message := fmt.Sprintf("ACTION=%s\x00SUBSYSTEM=%s\x00DEVPATH=%s", event.Action, event.Subsystem, event.DevPath)
						for key, value := range event.Env {
							message += "\x00" + key + "=" + value
						}
						monitor.Announce(uevent.Parse([]byte(message)))
					}
					monitor.Check([]health.Target{{UID: uid}})
					time.Sleep(time.Minute)
				}
				_, wedged := monitor.Reasons()[uid][names.ReasonWedged]
				return wedged
			}
			assert.Equal(t, false, isWedgedLater())
			assert.NoError(t, kernel.Inject(sim.Fault{Kind: sim.FaultWedged, Address: simtest.First, Value: test.gt}))
			assert.Equal(t, true, isWedgedLater())
			kernel.Write("bus/pci/drivers/i915/unbind", simtest.First)
			kernel.Write("bus/pci/drivers/i915/bind", simtest.First)
			assert.Equal(t, false, isWedgedLater())
		})
	}
}

type noPing struct{}

func (noPing) Ping(_, _ string) error { return fs.ErrPermission }
