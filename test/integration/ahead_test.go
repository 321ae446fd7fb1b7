//go:build integration

package integration

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

func TestOnlyAPodsOwnClaimIsReadAheadOfPrepare(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170:3"))
	var reads atomic.Int32
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasPrefix(request.URL.Path, u.path("resourceclaims/")) {
			defer reads.Add(1)
		}
		return next.RoundTrip(request)
	}
	n.launchPlugin(through)
	n.register(t)
	n.awaitServing(t)

	named := u.podWithClaim(n, u.addClaim("named", wholeGPU)).scheduled()
	n.reservation(t, named)
	template := u.addParams("own", "{count: 1}").ready()
	own := u.podFromTemplate(n, template).scheduled()
	eventually(t, func() error { return differs(int32(1), reads.Load()) })
	// Claims are read one at a time, so a second read shows that the first is kept.
	u.podFromTemplate(n, template)
	eventually(t, func() error { return differs(int32(2), reads.Load()) })

	n.prepare(t, own)
	assert.NoError(t, differs(int32(2), reads.Load()))
	n.prepare(t, own)
	n.prepare(t, named)
	assert.NoError(t, differs(int32(4), reads.Load()))
}

// Without its spec, nothing says whether the kubelet has had such a claim prepared, and will unprepare it.
func TestAClaimThatWasSavedAheadOfARestartEndsWithItsPodsProcesses(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170", measuring(tree, false))
	p := u.podFromTemplate(n, u.addParams("own", "{count: 1}").ready())
	claim := p.scheduled()
	eventually(t, func() error {
		saved, err := checkpoint.In(filepath.Join(n.root, "plugins", names.Driver)).Load()
		return errors.Join(err, differs(claim.Name, saved.Expected[string(claim.UID)].Name))
	})
	n.prepare(t, claim)
	p.use(tree, 1, 1)
	assert.NoError(t, errors.Join(n.plugin.kill(), os.RemoveAll(filepath.Join(n.root, "cdi"))))
	p.remove()

	n.options = append(n.options, brisk)
	n.startPlugin(t)
	n.awaitEvent(t, corev1.EventTypeWarning, "ForceDeletedPodRuns", claim.Name)
	assert.NoError(t, differs(1, len(n.state(t).Spec.PreparedClaims)))
	tree.End(1)
	n.awaitIdle(t)
}
