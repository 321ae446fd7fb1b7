//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller"
)

const (
	leaseName = "intel-gpu-dra-controller"
	leasePath = "/apis/coordination.k8s.io/v1/namespaces/" + driverNamespace + "/leases/" + leaseName
)

func awaitLeader(t *testing.T, identity string) {
	t.Helper()
	eventually(t, func() error {
		lease, err := shared.Core.CoordinationV1().Leases(driverNamespace).Get(t.Context(), leaseName, metav1.GetOptions{})
		return errors.Join(err, differs(&identity, lease.Spec.HolderIdentity))
	})
}

// giveLeaseAway names a leader that never renews.
func giveLeaseAway(t *testing.T, seconds int) {
	t.Helper()
	mergePatch(t, leasePath, fmt.Sprintf("{spec: {holderIdentity: silent, leaseDurationSeconds: %d}}", seconds))
}

// withoutLeader stops the shared controller for the rest of a test that is not parallel.
func withoutLeader(t *testing.T) {
	t.Helper()
	awaitLeader(t, "first")
	assert.NoError(t, leader.stop())
	t.Cleanup(func() {
		dropLease(t)
		leader = startController("first", steadyLease)
	})
}

// dropLease spares a test the wait for the Lease of a leader that was killed.
func dropLease(t *testing.T) {
	t.Helper()
	assert.NoError(t, shared.Core.CoordinationV1().Leases(driverNamespace).DeleteCollection(context.WithoutCancel(t.Context()), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// takeOver starts a leader for the rest of a test.
func takeOver(t *testing.T, through *line, options ...func(*controller.Config)) *program {
	t.Helper()
	dropLease(t)
	p := startControllerOn(through, uniqueName("leader"), steadyLease, options...)
	t.Cleanup(func() { assert.NoError(t, p.stop()) })
	return p
}

func TestAStandbyWorksOnlyOnceItLeads(t *testing.T) {
	withoutLeader(t)
	giveLeaseAway(t, 3600)
	standby := startController("standby", 30*time.Second)
	t.Cleanup(func() { assert.NoError(t, standby.stop()) })
	eventually(t, standby.Ready)

	u, n := newTenant(t), newNode(t, "flex-170")
	p := u.addParams("gpu", "{count: 1}")
	claim := u.podWithClaim(n, u.addClaim("early", wholeGPU)).scheduled()
	assert.NoError(t, errors.Join(gone(u.template(p.name)), differs(0, len(n.state(t).Spec.AllocatedClaims))))

	giveLeaseAway(t, 1)
	awaitLeader(t, "standby")
	p.ready()
	n.prepare(t, claim)

	// One that is stopped hands over at once, and its successor keeps what it reserved.
	before := n.state(t).Spec
	assert.NoError(t, standby.stop())
	awaitLeader(t, "")
	successor := startController("successor", steadyLease)
	t.Cleanup(func() { assert.NoError(t, successor.stop()) })
	p.edit("{count: 2}").ready()
	assert.NoError(t, differs(before, n.state(t).Spec))
}

func TestADeposedLeaderEnds(t *testing.T) {
	withoutLeader(t)
	deposed := startController("deposed", 3*time.Second)
	// Should it not end by itself, this does it, and there is no error.
	defer time.AfterFunc(patience, deposed.cancel).Stop()
	awaitLeader(t, "deposed")
	giveLeaseAway(t, 3600)
	assert.NoError(t, refusedWith("leader election lost", deposed.wait()))
}
