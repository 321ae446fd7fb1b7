package plugin

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pmu"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/usage"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	reasonOveruse    = "GPUMemoryExceeded"
	reasonUnmeasured = "UsageNotMeasured"
)

// usageWatch measures what the node's pods use.
type usageWatch struct {
	*environment
	scanner  *fdinfo.Scanner
	backport *fdinfo.Backport
	vfs      *pmu.Reader
	// vfFailure is what last kept a VF's time unknown.
	vfFailure string
	meter     usage.Meter
	judge     usage.Judge
}

func (e *environment) followUsage(ctx context.Context) {
	w := usageWatch{
		environment: e, scanner: fdinfo.NewScanner(e.Procfs, e.Clock), judge: usage.Judge{After: e.Usage.OveruseAfter},
		backport: fdinfo.NewBackport(e.Machine.Sysfs, os.DirFS(e.Procfs.Root), e.Clock), vfs: pmu.NewReader(e.Machine.Sysfs, e.Perf),
	}
	// A plugin that has been replaced runs on, and must not keep GPUs awake.
	context.AfterFunc(ctx, w.vfs.Close)
	for {
		rest := firstRetry
		if e.pods.synced() {
			message := ""
			if err := untilDone(ctx, func() error { return w.measure(ctx) }); ctx.Err() != nil {
				return
			} else if err != nil {
				message = "usage is not measured: " + err.Error()
			}
			e.setTrouble(reasonUnmeasured, message)
			rest = w.scanner.Rest(e.Usage.Interval)
		}
		select {
		case <-e.Clock.After(rest):
		case <-ctx.Done():
			return
		}
	}
}

func (w *usageWatch) measure(ctx context.Context) error {
	pods, err := w.pods.List(labels.Everything())
	tenants, wanted := w.measuredClaims().Tenants(pods)
	var scan usage.Scan
	if err == nil {
		scan.Pods, err = w.scanner.Scan(wanted)
	}
	if err != nil {
		tenants = nil
	}
	w.backport.Complete(scan.Pods, wanted, usage.Addresses(tenants))
	scan.Functions = w.timeVFs(ctx, usage.Untimed(tenants, scan.Pods))
	now := w.Clock.Now()
	uses := w.meter.Measure(tenants, scan, now)
	standing, news := w.judge.Note(uses, w.unbookedMiB(), now)
	var report *usageapi.Report
	if err == nil {
		report = usage.Report(w.NodeName, now, uses)
	}

	w.measured.Store(report)
	for _, verdict := range news {
		pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: verdict.Namespace, Name: verdict.Pod, UID: types.UID(verdict.PodUID)}
		w.recorder.Event(pod, corev1.EventTypeWarning, reasonOveruse, verdict.Cause)
	}
	overusing := map[string]v1alpha2.OverusingPod{}
	for _, verdict := range standing {
		overusing[verdict.PodUID] = v1alpha2.OverusingPod{Claim: verdict.ClaimUID, Cause: verdict.Cause}
	}
	if current, _ := w.read(); w.Usage.Evict && !maps.Equal(current.overusing, overusing) {
		w.update(func(f *facts) { f.overusing = overusing })
	}
	return err
}

// measuredClaims has admin access too, since some use it as a way of sharing.
func (w *usageWatch) measuredClaims() usage.Claims {
	current, _ := w.read()
	claims, report, named := w.preparedClaims(), w.gpus.Report(), w.gpus.ClaimNames()
	for uid, offers := range report.Admin {
		claims.AddAdmin(uid, current.claimName(uid, named[uid]), offers, report.Offers)
	}
	return claims
}

// timeVFs only logs a failure: all else is still measured.
func (w *usageWatch) timeVFs(ctx context.Context, addresses []string) map[string]map[string]fdinfo.Engine {
	if w.Perf == nil {
		return nil
	}
	counters, err := w.vfs.Read(addresses)
	if err != nil && err.Error() != w.vfFailure {
		w.vfFailure = err.Error()
		klog.FromContext(ctx).Error(err, "The time of VFs is unknown")
	}
	return counters
}

func (e *environment) unbookedMiB() map[string]uint64 {
	report := e.gpus.Report()
	return report.Offers.UnbookedMiB(report.Usage)
}

// Routes returns what the plugin serves beside its probes.
func (p *Plugin) Routes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{"GET " + usageapi.Route: p.serveUsage}
}

// serveUsage gives the last scan, so a request costs the node nothing.
func (p *Plugin) serveUsage(w http.ResponseWriter, _ *http.Request) {
	var report *usageapi.Report
	if b := p.board.Load(); b != nil && !p.replaced.Load() {
		report = b.measured.Load()
	}
	switch {
	case p.config.Usage.Interval == 0:
		http.Error(w, "measuring is off; see the Helm value plugin.usage.enabled", http.StatusServiceUnavailable)
	case report == nil:
		http.Error(w, "the plugin has no measurement; kubectl gpu status says more", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report)
	}
}
