package plugin

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
)

// Metrics returns the plugin's metrics.
func (p *Plugin) Metrics() prometheus.Gatherer { return p.registry }

// collect reads no hardware, so a scrape neither hangs nor wakes a GPU.
func (p *Plugin) collect(gauge metrics.Gauge) {
	i := p.working.Load()
	if i == nil {
		return
	}
	node := p.config.NodeName
	gauge("kubelet_disagreements", "Devices on whose use the plugin and the kubelet have differed for long.", float64(i.uses.Disagreements.Load()), "node", node)
	collectUsage(i.usage.Last.Load(), gauge)
	for uid, vitals := range i.inventory.Health.Monitor.Vitals() {
		for sensor, celsius := range vitals.Celsius {
			gauge("gpu_temperature_celsius", "The reading of one of the GPU's sensors.", float64(celsius), "node", node, "gpu", uid, "sensor", sensor)
		}
		if vitals.Watts != nil {
			gauge("gpu_power_watts", "The GPU's mean power between its last two examinations.", *vitals.Watts, "node", node, "gpu", uid)
		}
	}
}

func collectUsage(report *usageapi.Report, gauge metrics.Gauge) {
	if report == nil {
		return
	}
	for _, use := range report.Uses {
		of := func(more ...string) []string {
			return append(more, "node", report.Node, "gpu", use.GPU, "address", use.Address, "mode", string(use.Mode), "pod_namespace", use.Namespace, "pod_name", use.Pod)
		}
		gauge("pod_requested_memory_bytes", "The memory that a pod's claims have of a device.", float64(use.AskedMemoryBytes), of()...)
		gauge("pod_requested_millicores", "The millicores that a pod's claims have of a device.", float64(use.AskedMillicores), of()...)
		gauge("pod_memory_exceeded", "1 while a pod stays over its memory.", metrics.Flag(use.Over), of()...)
		gauge("pod_usage_partial", "1 if a pod may use more than could be measured.", metrics.Flag(use.Partial), of()...)
		if use.MemoryBytes != nil {
			gauge("pod_memory_bytes", "The memory that a pod uses of a device.", float64(*use.MemoryBytes), of()...)
		}
		if idle, known := use.Idle(report.Time); known {
			gauge("pod_idle_seconds", "For how long a pod has done no work on any of its GPUs.", idle.Seconds(), of()...)
		}
		for class, engine := range use.Engines {
			gauge("pod_engine_busy_ratio", "A pod's part of the time of a class of engines, between the last two scans.", engine.Busy, of("engine", class)...)
			gauge("pod_engine_seconds_total", "A pod's time on a class of engines, divided by their number.", engine.Seconds, of("engine", class)...)
		}
	}
}
