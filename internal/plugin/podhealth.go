package plugin

import (
	"context"
	"slices"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
)

// healthRepeat is well within the 30 s after which the kubelet calls a device's health unknown.
const healthRepeat = 10 * time.Second

// WatchHealthStatus gives the kubelet each offer's health, for the status of pods.
func (s *service) WatchHealthStatus(ctx context.Context, reports chan<- kubeletplugin.DeviceHealthReport) error {
	if !s.awaitFacts(ctx, hasStarted) {
		return nil
	}
	var sent []kubeletplugin.DeviceHealth
	var repeat <-chan time.Time
	for {
		report := s.gpus.Report()
		current, outdated := s.read()
		if devices := deviceHealth(s.NodeName, report, current); repeat == nil || !slices.Equal(devices, sent) {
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
		case <-outdated:
		case <-repeat:
			repeat = nil
		case <-ctx.Done():
			return nil
		}
	}
}

func deviceHealth(pool string, report node.Report, current facts) []kubeletplugin.DeviceHealth {
	var devices []kubeletplugin.DeviceHealth
	view := current.view(report)
	for _, uid := range report.Offers.UIDs() {
		health, message := view.Health(report.Offers[uid])
		for _, offer := range view.Features.Published(report.Offers[uid]) {
			devices = append(devices, kubeletplugin.DeviceHealth{PoolName: pool, DeviceName: offer.Name, Health: kubeletplugin.HealthStatus(health), Message: message})
		}
	}
	return devices
}
