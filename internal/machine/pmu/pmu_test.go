package pmu_test

import (
	"errors"
	"io"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pmu"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

const firstVF, secondVF = "0000:03:00.1", "0000:03:00.2"

func TestAVFsTimeIsItsPartOfTheWholeGPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kernel := simtest.Boot(t, sim.GPU{Preset: "arc-pro-b60", ExistingVFs: 4}, sim.GPU{Preset: "flex-170", ExistingVFs: 1})
		_, err := kernel.OpenIn(sim.Process{PID: "1", BusyPercent: 40}, kernel.VF(simtest.First, 1).Nodes[0], "busy")
		assert.NoError(t, err)
		reader := pmu.NewReader(kernel.Sysfs(), kernel)
		read := func(addresses ...string) map[string]float64 {
			counters, err := reader.Read(addresses)
			assert.NoError(t, err)
			parts := map[string]float64{}
			for address, engines := range counters {
				compute := engines["compute"]
				parts[address] = float64(compute.Busy) / float64(max(1, compute.Clock*compute.Capacity))
			}
			return parts
		}
		read(firstVF, secondVF)
		time.Sleep(10 * time.Second)
		assert.Equal(t, map[string]float64{firstVF: 0, secondVF: 0.4}, read(firstVF, secondVF, simtest.First, "0000:04:00.1"))

		// Each event keeps the GPU awake.
		both := kernel.Status().PerfEvents
		read(firstVF)
		assert.Equal(t, both/2, kernel.Status().PerfEvents)
		reader.Close()
		assert.Equal(t, map[string]float64{}, read(firstVF))
		assert.Equal(t, 0, kernel.Status().PerfEvents)
	})
}

// rationed refuses events after the first few.
type rationed struct {
	pmu.Opener
	left int
}

func (r *rationed) OpenEvent(pmuType uint32, cpu int, config uint64) (io.ReadCloser, error) {
	if r.left--; r.left < 0 {
		return nil, syscall.EACCES
	}
	return r.Opener.OpenEvent(pmuType, cpu, config)
}

func TestAVFThatCannotBeMeasuredIsLeftOutAndKeepsNoEvent(t *testing.T) {
	kernel := simtest.Boot(t, sim.GPU{Preset: "arc-pro-b60", ExistingVFs: 4})
	counters, err := pmu.NewReader(kernel.Sysfs(), &rationed{kernel, 3}).Read([]string{firstVF})
	if !errors.Is(err, syscall.EACCES) || len(counters) > 0 || kernel.Status().PerfEvents > 0 {
		t.Errorf("got %v and %v, with %d events open", counters, err, kernel.Status().PerfEvents)
	}
}
