package plugin

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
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
	scanner *fdinfo.Scanner
	meter   usage.Meter
	judge   usage.Judge
}

func (e *environment) followUsage(ctx context.Context) {
	w := usageWatch{environment: e, scanner: fdinfo.NewScanner(e.Procfs, e.Clock), judge: usage.Judge{After: e.Usage.OveruseAfter}}
	for {
		rest := firstRetry
		if e.pods.synced() {
			message := ""
			if err := untilDone(ctx, w.measure); ctx.Err() != nil {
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

func (w *usageWatch) measure() error {
	pods, err := w.pods.List(labels.Everything())
	tenants, wanted := w.preparedClaims().Tenants(pods)
	var readings map[string]fdinfo.Reading
	if err == nil {
		readings, err = w.scanner.Scan(wanted)
	}
	if err != nil {
		tenants = nil
	}
	now := w.Clock.Now()
	uses := w.meter.Measure(tenants, readings, now)
	standing, news := w.judge.Note(uses, now)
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
