//go:build integration

package integration

import (
	"net/http"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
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
