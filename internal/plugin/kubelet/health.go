package kubelet

import (
	"context"
	"slices"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
)

// healthRepeat is well within the 30 s after which the kubelet calls a device's health unknown.
const healthRepeat = 10 * time.Second

// WatchHealthStatus gives the kubelet each offer's health, for the status of pods.
func (s *Server) WatchHealthStatus(ctx context.Context, reports chan<- kubeletplugin.DeviceHealthReport) error {
	if s.progress.Await(ctx, hasStarted) != nil {
		return nil
	}
	var sent []kubeletplugin.DeviceHealth
	var repeat <-chan time.Time
	for {
		report := s.gpus.Report()
		status, statusOutdated := s.inventory()
		state, stateOutdated := s.state()
		devices := deviceHealth(s.NodeName, report.Offers, status.View(report, state))
		if repeat == nil || !slices.Equal(devices, sent) {
			stamped := slices.Clone(devices)
			for i := range stamped {
				stamped[i].LastUpdated = s.Clock.Now()
			}
			select {
			case reports <- kubeletplugin.DeviceHealthReport{Devices: stamped}:
				sent, repeat = devices, s.Clock.After(healthRepeat)
			case <-ctx.Done():
				return nil
			}
		}
		select {
		case <-report.Outdated:
		case <-statusOutdated:
		case <-stateOutdated:
		case <-repeat:
			repeat = nil
		case <-ctx.Done():
			return nil
		}
	}
}

func deviceHealth(pool string, gpus offer.Set, view offer.View) []kubeletplugin.DeviceHealth {
	var devices []kubeletplugin.DeviceHealth
	for _, uid := range gpus.UIDs() {
		health, message := view.Health(gpus[uid])
		for _, published := range view.Features.Published(gpus[uid]) {
			devices = append(devices, kubeletplugin.DeviceHealth{PoolName: pool, DeviceName: published.Name, Health: kubeletplugin.HealthStatus(health), Message: message})
		}
	}
	return devices
}
