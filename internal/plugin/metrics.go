package plugin

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
)

// Metrics returns the plugin's metrics.
func (p *Plugin) Metrics() prometheus.Gatherer { return p.registry }

// collect reads no hardware, so a scrape neither hangs nor wakes a GPU.
func (p *Plugin) collect(gauge metrics.Gauge) {
	b := p.board.Load()
	if b == nil || p.replaced.Load() {
		return
	}
	current, _ := b.read()
	if !current.started {
		return
	}
	node := p.config.NodeName
	gauge("kubelet_disagreements", "Devices on whose use the plugin and the kubelet have differed for long.", float64(current.disagreements), "node", node)
	collectUsage(b.measured.Load(), gauge)
	for uid, vitals := range current.vitals() {
		for sensor, celsius := range vitals.Celsius {
			gauge("gpu_temperature_celsius", "The reading of one of the GPU's sensors.", float64(celsius), "node", node, "gpu", uid, "sensor", sensor)
		}
		if vitals.Watts != nil {
			gauge("gpu_power_watts", "The GPU's mean power between its last two examinations.", *vitals.Watts, "node", node, "gpu", uid)
		}
	}
}
