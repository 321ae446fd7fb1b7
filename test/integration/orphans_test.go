//go:build integration

package integration

import (
	"errors"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestAClaimStaysWithAForceDeletedPodThatStillRuns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ joinedLater, collected, pluginDown bool }{
		"its first pod":                        {},
		"a pod that joined after Prepare":      {joinedLater: true},
		"a later pod that Kubernetes collects": {joinedLater: true, collected: true},
		"a pod that went while no plugin ran":  {pluginDown: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tree := proctest.New(t)
			u, n := newTenant(t), newNode(t, "flex-170", measuring(tree, false))
			orphan := u.podUsing(n, u.addClaim("claim", wholeGPU))
			claim := orphan.scheduled()
			n.prepare(t, claim)
			first := orphan
			if c.joinedLater {
				orphan = u.podUsing(n, claim.Name)
				orphan.scheduled()
				first.use(tree, 3, 1)
				n.awaitMetric(t, "pod_memory_bytes", first, 1<<20)
			}
			uid := string(orphan.object().UID)
			orphan.use(tree, 1, 1)
			tree.Set(2, proctest.InPod("aaaaaaaa-0000-0000-0000-000000000000"))
			n.awaitMetric(t, "pod_memory_bytes", orphan, 1<<20)

			if c.collected {
				mergePatch(t, orphan.path()+"/status", "{status: {phase: Failed}}")
			}
			if c.pluginDown {
				assert.NoError(t, n.plugin.kill())
			}
			if orphan.remove(); c.pluginDown {
				n.startPlugin(t)
			}
			if c.joinedLater {
				// A failed pod has no metric, so the end of this one's shows that both deletions have arrived.
				first.remove()
				n.awaitMetric(t, "pod_memory_bytes", first)
				tree.End(3)
			}
			n.awaitMetric(t, "pod_memory_bytes", orphan)
			n.awaitScans(t, 1)
			assert.NoError(t, refusedWith("pod "+uid+" was force-deleted, and still runs", n.tryUnprepare(t, claim)))
			n.awaitPrepared(t, 1)

			tree.End(1)
			n.unprepare(t, claim)
			n.awaitIdle(t)
		})
	}
}

func TestARunningPodKeepsItsClaimFromAPluginThatKnowsNoPods(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170", measuring(tree, false))
	p := u.podUsing(n, u.addClaim("claim", wholeGPU))
	claim := p.scheduled()
	n.prepare(t, claim)
	p.use(tree, 1, 1)
	assert.NoError(t, n.plugin.kill())
	blind := newLine()
	blind.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.URL.Path == "/api/v1/pods" {
			return nil, errRefused
		}
		return next.RoundTrip(request)
	}
	n.launchPlugin(blind)
	n.register(t)
	n.awaitServing(t)
	assert.NoError(t, refusedWith("still runs", n.tryUnprepare(t, claim)))
	tree.End(1)
	n.unprepare(t, claim)
}

func TestAPodThatEndsInOrderIsNotLookedFor(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170", func(config *plugin.Config) { config.Procfs.Root = "/nonexistent" })
	claim := u.podUsing(n, u.addClaim("claim", wholeGPU)).scheduled()
	n.prepare(t, claim)
	eventually(t, func() error { return n.tryUnprepare(t, claim) })
}

func TestAClaimStaysWithAPodThatThisPluginNeverSaw(t *testing.T) {
	t.Parallel()
	for name, cgroupsPerQOS := range map[string]bool{"with cgroupsPerQOS": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tree := proctest.New(t)
			u, n := newTenant(t), newNode(t, "flex-170", brisk, impatient, func(config *plugin.Config) { config.Procfs = tree.Procfs })
			first := u.podUsing(n, u.addClaim("claim", wholeGPU))
			claim := first.scheduled()
			n.prepare(t, claim)

			assert.NoError(t, n.plugin.kill())
			orphan := u.podUsing(n, claim.Name)
			orphan.scheduled()
			uid := string(orphan.object().UID)
			tree.Set(1, map[bool]string{true: proctest.InPod(uid), false: proctest.InBareContainer()}[cgroupsPerQOS])
			tree.Contain(1, uid, "dri")
			first.remove()
			orphan.remove()
			n.startPlugin(t)

			// It may be another claim's, so no pod is kept from ending.
			n.unprepare(t, claim)
			n.awaitEvent(t, corev1.EventTypeWarning, "ForceDeletedPodRuns", uid)
			n.awaitReasons(t, flex0, names.ReasonHeld)
			n.awaitPrepared(t, 1)
			tree.End(1)
			n.awaitIdle(t)
		})
	}
}

func TestPodsThatKubernetesKnowsHoldNoOthersClaim(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170:2", measuring(tree, false))
	ending, staying := u.podUsing(n, u.addClaim("ending", wholeGPU+", "+on(flex1))), u.podUsing(n, u.addClaim("staying", wholeGPU+", "+on(flex0)))
	n.prepare(t, ending.scheduled())
	n.prepare(t, staying.scheduled())
	const static = "aaaaaaaa-0000-0000-0000-000000000000"
	assert.NoError(t, post(shared.Clients, u.podsPath(), "{metadata: {name: mirror, annotations: {kubernetes.io/config.mirror: "+static+"}}, "+
		"spec: {nodeName: "+n.name+", containers: [{name: main, image: none}]}}").Do(t.Context()).Error())
	staying.use(tree, 1, 1)
	tree.Set(2, proctest.InPod(static))
	tree.Contain(1, "", "dri")
	tree.Contain(2, "", "dri")

	n.restartPlugin(t)
	n.awaitMetric(t, "pod_memory_bytes", staying, 1<<20)
	n.unprepare(t, ending.scheduled())
	n.awaitPrepared(t, 1)
}

func TestAPodThatThePluginSawGoHoldsNoOthersClaim(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170", brisk, measuring(tree, false))
	claim := u.podUsing(n, u.addClaim("claim", wholeGPU)).scheduled()
	n.prepare(t, claim)
	bystander := pod{u, "privileged"}
	assert.NoError(t, post(shared.Clients, u.podsPath(), "{metadata: {name: privileged}, spec: {nodeName: "+n.name+", containers: [{name: main, image: none}]}}").Do(t.Context()).Error())
	mergePatch(t, bystander.path()+"/status", "{status: {containerStatuses: [{name: main, image: none, state: {running: {}}}]}}")
	tree.Set(1, proctest.InPod(string(bystander.object().UID)))
	tree.Contain(1, "", "dri")
	n.restartPlugin(t)
	// A scan shows that the plugin has listed the pods.
	n.awaitScans(t, 1)
	bystander.remove()
	eventually(t, func() error {
		return errors.Join(n.tryUnprepare(t, claim), differs(0, len(n.state(t).Spec.PreparedClaims)))
	})
}

func TestAClaimThatWasKeptForAStrangerCanBeAllocatedAnew(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170", brisk, impatient, func(config *plugin.Config) { config.Procfs = tree.Procfs })
	first := u.podUsing(n, u.addClaim("claim", oneGiBShare))
	claim := first.scheduled()
	n.prepare(t, claim)
	tree.Set(1, proctest.InPod("aaaaaaaa-0000-0000-0000-000000000000"))
	tree.Contain(1, "", "dri")
	n.restartPlugin(t)
	n.unprepare(t, claim)
	first.remove()
	eventually(t, func() error {
		claim, err := u.claim("claim")
		return errors.Join(err, unless(claim.Status.Allocation == nil, "it is still allocated"))
	})
	next := u.podUsing(n, claim.Name)
	claim = next.scheduled()
	tree.End(1)
	eventually(t, func() error { return n.tryPrepare(t, claim) })
}

// hastyClock tells a time that runs a hundred times too fast.
type hastyClock struct {
	clock.RealClock
	start time.Time
}

func (c hastyClock) Now() time.Time                  { return c.start.Add(100 * time.Since(c.start)) }
func (c hastyClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

func TestAClaimThatTheKubeletHasForgottenIsReleased(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170:3", brisk, func(config *plugin.Config) {
		config.Procfs, config.Clock = tree.Procfs, hastyClock{start: time.Now()}
	})
	ended, running, handedOn := u.podUsing(n, u.addClaim("ended", wholeGPU)), u.podUsing(n, u.addClaim("running", wholeGPU)), u.podUsing(n, u.addClaim("shared", wholeGPU))
	var uids []string
	for _, p := range []pod{running, handedOn, ended} {
		n.prepare(t, p.scheduled())
		uids = append(uids, string(p.scheduled().UID))
	}
	awaitClaims := func(want ...string) {
		n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
			return differs(sets.New(want...), sets.KeySet(state.Spec.PreparedClaims))
		})
	}
	u.podUsing(n, "shared").scheduled()
	running.use(tree, 1, 1)
	handedOn.remove()
	running.remove()
	ended.remove()
	awaitClaims(uids[:2]...)
	tree.End(1)
	awaitClaims(uids[1])
}
