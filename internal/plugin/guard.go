package plugin

import (
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// Guard returns what protects the metrics and the usage.
func (p *Plugin) Guard() *kube.Guard { return kube.NewGuard(p.config.Clients.Core, p.config.Clock) }
