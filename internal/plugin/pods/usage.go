package pods

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pmu"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/pods/usage"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// syncPoll is how soon the first measurement follows once the pods are known.
const syncPoll = 100 * time.Millisecond

// Monitor measures what the node's pods use.
type Monitor struct {
	Pods     *Cache
	Claims   Claims
	NodeName string
	Sysfs    sysfs.FS
	Procfs   fdinfo.Procfs
	// Perf may be nil, which leaves the time of xe's VFs unknown.
	Perf                   pmu.Opener
	Clock                  clock.Clock
	Interval, OveruseAfter time.Duration
	Recorder               record.EventRecorder
	SetFault               func(condition, message string)
	// Evict is told, after each measurement, which pods stay over their memory. It may be nil.
	Evict func(byUID map[string]v1alpha2.OverusingPod)

	last     atomic.Pointer[usageapi.Report]
	scanner  *fdinfo.Scanner
	backport *fdinfo.Backport
	vfs      *pmu.Reader
	// vfFailure is what last kept a VF's time unknown.
	vfFailure string
	meter     usage.Meter
	overuse   usage.OveruseTracker
}

// Last returns the last measurement, or nil.
func (m *Monitor) Last() *usageapi.Report { return m.last.Load() }

// Run measures until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	m.scanner, m.backport = fdinfo.NewScanner(m.Procfs, m.Clock), fdinfo.NewBackport(m.Sysfs, os.DirFS(m.Procfs.Root), m.Clock)
	m.vfs, m.overuse.After = pmu.NewReader(m.Sysfs, m.Perf), m.OveruseAfter
	// A plugin that has been replaced runs on, and must not keep GPUs awake.
	context.AfterFunc(ctx, m.vfs.Close)
	for ctx.Err() == nil {
		rest := syncPoll
		if m.Pods.synced() {
			message := ""
			err := async.UntilDone(ctx, func() error { return m.measure(ctx) })
			if ctx.Err() != nil {
				return
			} else if err != nil {
				message = "usage is not measured: " + err.Error()
			}
			m.SetFault(v1alpha2.ConditionUsageNotMeasured, message)
			rest = m.scanner.Rest(m.Interval)
		}
		_ = async.Pause(ctx, m.Clock, rest)
	}
}

func (m *Monitor) measure(ctx context.Context) (err error) {
	pods := m.Pods.list()
	tenants, wanted := m.Claims.measured().Tenants(pods)
	var scan usage.Scan
	scan.Pods, err = m.scanner.Scan(wanted)
	if err != nil {
		tenants = nil
	}
	m.backport.Complete(scan.Pods, wanted, usage.Addresses(tenants))
	scan.Functions = m.timeVFs(ctx, usage.Untimed(tenants, scan.Pods))
	now := m.Clock.Now()
	uses := m.meter.Measure(tenants, scan, now)
	standing, news := m.overuse.Note(uses, m.Claims.unbookedMiB(), now)
	var report *usageapi.Report
	if err == nil {
		report = usage.Report(m.NodeName, now, uses)
	}

	m.last.Store(report)
	for _, overuse := range news {
		pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: overuse.Namespace, Name: overuse.Pod, UID: types.UID(overuse.PodUID)}
		m.Recorder.Event(pod, corev1.EventTypeWarning, "GPUMemoryExceeded", overuse.Cause)
	}
	overusing := map[string]v1alpha2.OverusingPod{}
	for _, overuse := range standing {
		overusing[overuse.PodUID] = v1alpha2.OverusingPod{Claim: overuse.ClaimUID, Cause: overuse.Cause}
	}
	if m.Evict != nil {
		m.Evict(overusing)
	}
	return err
}

// timeVFs only logs a failure: all else is still measured.
func (m *Monitor) timeVFs(ctx context.Context, addresses []string) map[string]map[string]fdinfo.Engine {
	if m.Perf == nil {
		return nil
	}
	counters, err := m.vfs.Read(addresses)
	if err != nil && err.Error() != m.vfFailure {
		m.vfFailure = err.Error()
		klog.FromContext(ctx).Error(err, "The time of VFs is unknown")
	}
	return counters
}
