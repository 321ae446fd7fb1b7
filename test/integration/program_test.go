//go:build integration

package integration

import (
	"context"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller"
	"github.com/intelgpudra/intel-gpu-dra/internal/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// steadyLease is long enough that a leader on a busy machine keeps it.
const steadyLease = time.Minute

// program is a controller or a plugin that runs in this process.
type program struct {
	kube.Program
	cancel context.CancelFunc
	// wait returns what Run returned.
	wait func() error
}

func start(p kube.Program) *program {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- p.Run(ctx) }()
	return &program{p, cancel, sync.OnceValue(func() error { return <-result })}
}

func (p *program) stop() error {
	p.cancel()
	return p.wait()
}

func startController(identity string, lease time.Duration) *program {
	return start(controller.New(controller.Config{
		Clients: shared.asController(), Clock: clock.RealClock{}, Namespace: driverNamespace,
		Identity: identity, LeaseDuration: lease, StrandedAfter: time.Second,
	}))
}

// startPlugin is the only place that configures a plugin.
func (n *node) startPlugin(t *testing.T) {
	t.Helper()
	n.plugin = start(plugin.New(plugin.Config{
		Clients: n.cluster.asPlugin(n.name), Clock: clock.RealClock{},
		Machine: drm.Machine{Sysfs: n.kernel.Sysfs(), Devfs: n.kernel.Devfs(), Querier: n.kernel}, BootID: n.kernel.Status().BootID,
		NodeName: n.name, Namespace: driverNamespace,
		KubeletRoot: n.root, CDIRoot: filepath.Join(n.root, "cdi"), ByPath: cdi.None,
		Offers:         offer.Config{Sizing: sriov.Exact, Policy: offer.Packed},
		RescanInterval: time.Minute, RetireAfter: time.Minute, PrepareTimeout: 40 * time.Second,
	}))
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return differs(api.GpuAllocationStateStatusReady, state.Status)
	})
	eventually(t, func() error { return errorOf(n.offers(t)) })
}
