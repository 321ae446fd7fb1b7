package inventory

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/uevent"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/handover"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

const firstB60 = simtest.First + "-0xe211"

type oneGPU struct{ noGPUs }

func (*oneGPU) Report() node.Report {
	return node.Report{Offers: map[string]offer.GPU{firstB60: {}}}
}

func TestAPluginThatStopsBeforeItsNextScanPassesTheAdviceOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine, dir, events := simtest.Boot(t, sim.GPU{Preset: "arc-pro-b60", Count: 1}), t.TempDir(), make(chan uevent.Event)
		lock, err := handover.Dir{Path: t.TempDir(), Clock: clock.RealClock{}}.Acquire(t.Context())
		assert.NoError(t, err)
		defer lock.Release()
		start := func() *Inventory {
			gpus := &oneGPU{}
			i := &Inventory{
				GPUs: gpus, Clock: clock.RealClock{}, Interval: time.Hour, Retirement: gpus, ReleaseAbandoned: func(context.Context) {},
				Uevents: func(context.Context) (<-chan uevent.Event, error) { return events, nil },
				Health:  Health{Machine: machine.DRM(), DataDir: dir, Lock: lock},
				Rules:   Rules{SetFault: func(string, string) {}},
			}
			i.WatchHealth(t.Context(), nil)
			return i
		}
		ctx, stop := context.WithCancel(t.Context())
		assert.NoError(t, start().Scan(ctx, nil))

		events <- uevent.Event{Action: "change", Subsystem: "drm", DevPath: "/devices/" + simtest.First + "/drm/card1", Wedged: true, Recovery: "none"}
		synctest.Wait()
		stop()
		synctest.Wait()
		assert.Equal(t, health.Advice{firstB60: "none"}, start().Health.Monitor.Advice())
	})
}
