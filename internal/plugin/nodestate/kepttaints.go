package nodestate

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/handover"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/inventory"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// maxKeptBytes bounds the UIDs and reasons that are kept. The CRD bounds the alerts.
const maxKeptBytes = 64 << 10

// keptTaints is the node's copy of the taints in its GpuAllocationState. It fills an object that has to be
// created again, and shows which reasons an admin has removed. It never overrules an object that exists.
type keptTaints struct {
	Object types.UID                      `json:"object"`
	Taints map[string]v1alpha2.TaintedGpu `json:"taints,omitempty"`
	Alerts []v1alpha2.GpuAlert            `json:"alerts,omitempty"`
	// version is the object's.
	version string
}

// next leaves out the reasons that the plugin has removed or is about to, so that none passes for dismissed.
func (k keptTaints) next(state *v1alpha2.GpuAllocationState, unhealthy health.Reasons, gpus offer.Set) keptTaints {
	standing := map[string][]string{}
	for uid, reasons := range unhealthy {
		for reason := range reasons {
			if state.Spec.TaintedDevices[uid].Reasons[reason] && (state.ResourceVersion != k.version || k.Taints[uid].Reasons[reason]) {
				standing[uid] = append(standing[uid], reason)
			}
		}
	}
	taints := ledger.WithReasons(state.Spec.TaintedDevices, names.IsHardware, standing)
	return keptTaints{Object: state.UID, Taints: bounded(taints, gpus), Alerts: state.Spec.Alerts, version: state.ResourceVersion}
}

// dismissed returns the GPUs from which someone else has since removed the reason that says they are missing.
func (k keptTaints) dismissed(state *v1alpha2.GpuAllocationState) (uids []string) {
	saysMissing := func(taints map[string]v1alpha2.TaintedGpu, uid string) bool {
		return slices.ContainsFunc(ledger.ReasonsOf(taints, uid).UnsortedList(), names.IsMissing)
	}
	for uid := range k.Taints {
		if state.UID == k.Object && saysMissing(k.Taints, uid) && !saysMissing(state.Spec.TaintedDevices, uid) {
			uids = append(uids, uid)
		}
	}
	return uids
}

// bounded serves the node's own GPUs first, and those a reason at a time, so that each that is tainted stays so.
func bounded(taints map[string]v1alpha2.TaintedGpu, gpus offer.Set) map[string]v1alpha2.TaintedGpu {
	type entry struct {
		uid, reason   string
		foreign, rank int
	}
	var entries []entry
	for uid := range taints {
		foreign := 1
		if _, known := gpus[uid]; known {
			foreign = 0
		}
		// The entry itself is a taint, even with no reason.
		entries = append(entries, entry{uid: uid, foreign: foreign})
		for i, reason := range slices.Sorted(maps.Keys(taints[uid].Reasons)) {
			entries = append(entries, entry{uid, reason, foreign, i + 1})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.foreign-b.foreign, a.rank-b.rank, cmp.Compare(a.uid, b.uid)) })

	kept, room := map[string]v1alpha2.TaintedGpu{}, maxKeptBytes
	for _, e := range entries {
		size := len(e.uid) + len(e.reason)
		if gpu, listed := kept[e.uid]; size <= room && e.rank == 0 {
			kept[e.uid], room = v1alpha2.TaintedGpu{Reasons: map[string]bool{}}, room-size
		} else if size <= room && listed {
			gpu.Reasons[e.reason], room = true, room-size
		}
	}
	return kept
}

func taintsFile(dataDir string) *handover.File[keptTaints] {
	return &handover.File[keptTaints]{Path: filepath.Join(dataDir, "taints.json")}
}

// keepTaints keeps the node's copy current, and passes dismissals on.
func (w *Writer) keepTaints(ctx context.Context, state *v1alpha2.GpuAllocationState, status inventory.Status) {
	w.Dismiss(w.kept.dismissed(state)...)
	w.kept = w.kept.next(state, status.Unhealthy, w.Report().Offers)
	if status.Uninstalling || len(w.kept.Taints)+len(w.kept.Alerts) == 0 {
		w.keptFile.Save(ctx, w.Lock, nil)
	} else {
		w.keptFile.Save(ctx, w.Lock, &w.kept)
	}
}
