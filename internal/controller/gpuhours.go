package controller

import (
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/gpuhours"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	gpulisters "github.com/intelgpudra/intel-gpu-dra/pkg/generated/listers/gpu/v1alpha2"
)

// reportQPS is a rate limit of its own, so that the reports of hundreds of namespaces hold up no reservation.
const reportQPS = 20

func (c *Controller) countGPUHours(builtin informers.SharedInformerFactory, states gpulisters.GpuAllocationStateLister) error {
	if c.config.GPUHours == (gpuhours.Pace{}) {
		return nil
	}
	slow := rest.CopyConfig(c.config.REST)
	slow.QPS, slow.Burst = reportQPS, reportQPS
	clients, err := kube.NewClients(slow)
	if err != nil {
		return err
	}
	core := builtin.Core().V1()
	return c.set.Manager.Add(&gpuhours.Accountant{
		Pace: c.config.GPUHours, Clients: clients, Clock: c.config.Clock, Counters: &c.gauges.hours, Namespace: c.config.Namespace,
		States: states, Nodes: core.Nodes().Lister(), Namespaces: core.Namespaces().Lister(), Claims: builtin.Resource().V1().ResourceClaims().Lister(),
	})
}
