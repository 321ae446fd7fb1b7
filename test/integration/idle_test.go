//go:build integration

package integration

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// listingIdlePods spares a test the minute that a pod must be idle before it is listed.
func listingIdlePods(config *plugin.Config) { config.Usage.ListIdleAfter = 200 * time.Millisecond }

// start says what the kubelet says of a pod that runs.
func (p pod) start() {
	p.t.Helper()
	mergePatch(p.t, p.path()+"/status", `{status: {phase: Running, containerStatuses: [
		{name: main, image: none, imageID: none, ready: true, restartCount: 0, state: {running: {}}}]}}`)
}

func (n *node) awaitIdlePods(t *testing.T, pods ...pod) {
	t.Helper()
	var want []string
	for _, p := range pods {
		want = append(want, string(p.object().UID))
	}
	slices.Sort(want)
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return differs(want, slices.Sorted(maps.Keys(state.Spec.IdlePods)))
	})
}

func TestOnlyAPodThatIsMeasuredAndDoesNoWorkIsListedAsIdle(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170"), measuring(tree, false), listingIdlePods)
	var writes atomic.Int32
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if n.isStateWrite(request) {
			writes.Add(1)
		}
		return next.RoundTrip(request)
	}
	n.launchPlugin(through)
	n.register(t)
	n.awaitServing(t)
	claim := u.addClaim("claim", oneGiBShare)
	lab, trainer, unseen := u.podUsing(n, claim), u.podUsing(n, claim), u.podUsing(n, claim)
	for _, p := range []pod{lab, trainer, unseen} {
		n.prepare(t, p.scheduled())
	}
	lab.work(n, tree, sim.Process{PID: "1", MemoryMiB: 512}, "renderD128")
	training := trainer.work(n, tree, sim.Process{PID: "2", BusyPercent: 50}, "renderD128")
	n.awaitScans(t, 15)
	n.awaitIdlePods(t)

	for _, p := range []pod{lab, trainer, unseen} {
		p.start()
	}
	n.awaitIdlePods(t, lab)
	n.awaitMetric(t, "pod_idle_seconds", trainer, 0)
	n.awaitMetric(t, "pod_idle_seconds", unseen)

	assert.NoError(t, training.Close())
	tree.End(2)
	tree.Set(3, proctest.InPod(string(trainer.object().UID)))
	n.awaitIdlePods(t, lab, trainer)
	n.awaitPrepared(t, 1)
	before := writes.Load()
	n.awaitScans(t, 15)
	assert.NoError(t, differs(before, writes.Load()))

	lab.work(n, tree, sim.Process{PID: "4", BusyPercent: 1}, "renderD128")
	n.awaitIdlePods(t, trainer)
	assert.NoError(t, n.plugin.stop())
	n.awaitIdlePods(t)
}

func TestAPluginClearsItsPredecessorsIdlePodsBeforeItPublishesAHold(t *testing.T) {
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "arc-pro-b60", measuring(tree, false), listingIdlePods)
	lab := u.podUsing(n, u.addClaim("claim", oneGiBShare))
	n.prepare(t, lab.scheduled())
	tree.Set(1, proctest.InPod(string(lab.object().UID)))
	lab.start()
	n.awaitIdlePods(t, lab)
	assert.NoError(t, n.plugin.kill())
	n.awaitIdlePods(t, lab)

	// The successor measures nothing, and can make no write but the one with which it starts.
	n.options = append(n.options, func(config *plugin.Config) { config.Usage.Interval = 0 })
	var writes, published, listed atomic.Int32
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if n.isStateWrite(request) && writes.Add(1) > 1 {
			return nil, errors.New("the line is busy")
		}
		if request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/resourceslices") && !request.URL.Query().Has("dryRun") {
			listed.Add(int32(len(n.state(t).Spec.IdlePods)))
			published.Add(1)
		}
		return next.RoundTrip(request)
	}
	// The planner would release a hold whose pod does not exist.
	withoutLeader(t)
	mergePatch(t, n.statePath(), "{spec: {holds: {uid: {namespace: a, name: b, gpus: ["+arc0+"], until: '2999-01-01T00:00:00Z'}}}}")
	n.launchPlugin(through)
	n.register(t)
	eventually(t, func() error {
		offers, err := n.offers(t)
		taints := offers[names.Device(arc0)].Taints
		return errors.Join(err, unless(len(taints) == 1 && taints[0].Key == names.HeldFor, "the taints are %v", taints))
	})
	assert.NoError(t, errors.Join(unless(published.Load() > 0, "no slice was written"), differs(int32(0), listed.Load())))
}
