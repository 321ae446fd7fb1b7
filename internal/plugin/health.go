package plugin

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/turn"
)

const (
	reasonRecovered = "GPURecovered"
	reasonForgotten = "GPUForgotten"
)

// wedgedGPUs is for a plugin that may not ask a GPU whether it is wedged. The kernel says so only once.
type wedgedGPUs struct {
	BootID string   `json:"bootID"`
	UIDs   []string `json:"uids"`
}

// healthWatch puts the health of the node's GPUs on the board, and tells the admin of changes.
type healthWatch struct {
	*health.Monitor
	env    *environment
	held   *turn.Turn
	wedged noteFile[wedgedGPUs]
	// had has the reasons that each sick GPU has had since it was last well.
	had map[string]sets.Set[string]
}

// watchHealth takes over the reasons of the plugin that ran before, so that a restart repeats no Event
// and lifts no taint.
func watchHealth(ctx context.Context, env *environment, held *turn.Turn) *healthWatch {
	w := &healthWatch{env: env, held: held, wedged: noteFile[wedgedGPUs]{path: filepath.Join(env.dataDir(), "wedged.json")}}
	current, _ := env.read()
	earlier, wedged := map[string][]string{}, []string{}
	for uid := range env.gpus.Report().Offers {
		reasons := current.state.Spec.TaintedDevices[uid].Reasons
		earlier[uid] = slices.DeleteFunc(slices.Collect(maps.Keys(reasons)), func(reason string) bool { return !names.IsHardware(reason) })
		if reasons[names.ReasonWedged] {
			wedged = append(wedged, uid)
		}
	}
	// Only the file tells whether a reboot or a rebind has come since.
	if stored := w.wedged.load(); stored != nil && stored.BootID == env.BootID {
		wedged = stored.UIDs
	} else if stored != nil {
		wedged = nil
	}

	config := health.Config{Machine: env.Machine, Clock: env.Clock, ClearAfter: max(env.ClearAfter, env.RescanInterval), Changed: w.changed}
	if env.XpumdSocket != "" {
		daemon := xpumd.New(env.XpumdSocket, env.Clock)
		go daemon.Run(ctx)
		config.Daemon = daemon
	}
	w.Monitor, w.had = health.New(config, earlier, wedged), map[string]sets.Set[string]{}
	reasons := w.Reasons()
	env.update(func(f *facts) { f.sick, f.vitals = reasons, w.Vitals })
	return w
}

// check examines the GPUs in the background. Its result waits for that.
func (w *healthWatch) check(ctx context.Context, report node.Report) (await func()) {
	await = w.Check(targets(report))
	// Even an empty note tells the next plugin whether the machine has been rebooted.
	w.wedged.save(ctx, w.held, &wedgedGPUs{BootID: w.env.BootID, UIDs: w.Wedged()})
	return await
}

func targets(report node.Report) (all []health.Target) {
	for uid, gpu := range report.Offers {
		// A VF is its maker's to remove, unless a claim has it.
		removed := gpu.ParentUID != "" && report.Missing.Has(uid) && !slices.ContainsFunc(gpu.Offers, func(o offer.Offer) bool { return !report.Unclaimed.Has(o.Name) })
		if !removed {
			all = append(all, health.Target{UID: uid, Unbound: report.Missing.Has(uid), VFFailure: report.FailingGPUs[uid]})
		}
	}
	return all
}

func (w *healthWatch) changed(before, after health.Reasons) {
	w.env.update(func(f *facts) { f.sick = after })
	report := w.env.gpus.Report()
	for uid, reasons := range after {
		for reason, message := range reasons {
			if _, known := before[uid][reason]; !known && !report.Dismissed.Has(uid) {
				w.env.warn(reason, fmt.Sprintf("GPU %s is tainted: %s", uid, message))
			}
		}
	}
	for uid, reasons := range before {
		if w.had[uid] = w.had[uid].Union(sets.KeySet(reasons)); len(after[uid]) > 0 {
			continue
		}
		if _, listed := report.Offers[uid]; listed && !report.Missing.Has(uid) {
			w.env.event(corev1.EventTypeNormal, reasonRecovered, fmt.Sprintf("GPU %s is no longer tainted with %s", uid, strings.Join(sets.List(w.had[uid]), ", ")))
		}
		delete(w.had, uid)
	}
}
