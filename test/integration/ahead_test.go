//go:build integration

package integration

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
)

// Without its spec, nothing says whether the kubelet has had such a claim prepared, and will unprepare it.
func TestAClaimWhoseSpecIsLostInARestartEndsWithItsPodsProcesses(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "flex-170", measuring(tree, false))
	p := u.podFromTemplate(n, u.addParams("own", "{count: 1}").ready())
	claim := p.scheduled()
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
