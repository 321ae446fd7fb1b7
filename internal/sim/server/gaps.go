package server

import (
	"log/slog"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// reportGaps logs where a machine from a snapshot is not as recorded.
func reportGaps(machine sim.Machine, logger *slog.Logger) error {
	if machine.Snapshot == nil {
		return nil
	}
	// It gets a kernel of its own, so that its queries do not count as wakeups.
	k, err := sim.New(machine, sim.Options{})
	if err != nil {
		return err
	}
	served, err := snapshot.Take(drm.Machine{Sysfs: k.Sysfs(), Devfs: k.Devfs(), Querier: k, Pinger: k})
	if err != nil {
		return err
	}
	for _, guess := range machine.Guesses() {
		logger.Warn("Guessed", "what", guess)
	}
	for _, difference := range snapshot.Differences(machine.Snapshot, served) {
		logger.Warn("Not reproduced", "what", difference)
	}
	return nil
}
