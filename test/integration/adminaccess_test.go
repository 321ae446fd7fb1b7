//go:build integration

package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const (
	everyGPU = wholeGPU + ", adminAccess: true, allocationMode: All"
	onI915   = `selectors: [{cel: {expression: 'device.attributes["gpu.intel.com"].driver == "i915"'}}]`
)

func devicesOf(claim *resourceapi.ResourceClaim) (devices []string) {
	for _, result := range ledger.Results(claim) {
		devices = append(devices, result.Device)
	}
	slices.Sort(devices)
	return devices
}

func TestAdminAccessSharesAGPUInPlainSight(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170,arc-pro-b60")
	u.allowAdminAccess()
	n.prepare(t, u.podWithClaim(n, u.addClaim("share", "deviceClassName: "+names.ClassShared+", "+on(flex0))).scheduled())

	flex, arc := names.AdminOffer(flex0), names.AdminOffer("0000:04:00.0-0xe211")
	own := addClass(t, `device.driver == "gpu.intel.com"`, "")
	u.awaitOwnClass(own)
	var pods []pod
	for exactly, want := range map[string][]string{
		everyGPU: {flex, arc}, everyGPU + ", " + onI915: {flex}, wholeGPU + ", adminAccess: true": {flex},
		"deviceClassName: " + own + ", adminAccess: true, allocationMode: All": {flex, arc},
	} {
		p := u.podWithClaim(n, u.addClaim(uniqueName("admin"), exactly))
		claim := p.scheduled()
		assert.NoError(t, errors.Join(differs(want, devicesOf(claim)), differs(0, len(n.prepare(t, claim)))))
		pods = append(pods, p)
	}
	monitor := u.podWithClaim(n, u.addClaim("monitor", intelMonitor))
	n.prepare(t, monitor.scheduled())

	out, err := kubectlGPU(t, "status", n.name)
	assert.NoError(t, errors.Join(err, contains(out, "(admin)"), contains(out, "has monitors"), unless(!strings.Contains(out, "free"), "a GPU is free in\n%s", out)))
	eventually(t, func() error {
		return refusedWith("has not ended", errorOf(kubectlGPU(t, "drain", n.name, flex0, "--timeout", "1ms")))
	})
	for _, p := range pods {
		p.awaitEviction()
	}
	monitor.mustStay()
}

func TestAdminAccessStartsOnlyOnAUsableGPU(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	u.allowAdminAccess()
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultWedged, flex0)))
	n.awaitTaints(t, flex0, names.ReasonWedged)
	// The scheduler has seen the taint once it refuses this one.
	u.podWithClaim(n, u.addClaim("whole", wholeGPU)).pending()
	for _, exactly := range []string{everyGPU, everyGPU + ", " + onI915} {
		u.podWithClaim(n, u.addClaim(uniqueName("admin"), exactly)).pending()
	}
}

func TestWhatAdminAccessUsesIsMeasured(t *testing.T) {
	t.Parallel()
	tree := proctest.New(t)
	u, n := newTenant(t), newNode(t, "arc-pro-b60:2", measuring(tree, true))
	u.allowAdminAccess()
	for pid, request := range []string{everyGPU, intelMonitor} {
		p := u.podUsing(n, u.addClaim(uniqueName("admin"), request))
		n.prepare(t, p.scheduled())
		p.use(tree, 100+pid, 4096)
	}
	eventually(t, func() error {
		report, err := n.usage()
		var got []string
		for _, use := range report.Uses {
			got = append(got, fmt.Sprint(use.Mode, " ", use.Address, " ", ptr.Deref(use.MemoryBytes, 0)>>20))
		}
		slices.Sort(got)
		return errors.Join(err, differs([]string{"admin 0000:03:00.0 4096", "admin 0000:04:00.0 0", "monitor 0000:03:00.0 4096"}, got))
	})
}

func TestTheClassForAdminAccessServesNothingElse(t *testing.T) {
	t.Parallel()
	u := newTenant(t)
	u.allowAdminAccess()
	assert.NoError(t, errors.Join(
		refusedWith("is for requests with adminAccess", u.tryClaim(claimSpec("deviceClassName: "+names.ClassAdmin))),
		refusedWith("is for requests with adminAccess", u.tryClaim("{devices: {requests: [{name: gpu, firstAvailable: [{name: a, deviceClassName: "+names.ClassAdmin+"}]}]}}")),
		u.tryClaim(claimSpec("deviceClassName: "+names.ClassAdmin+", adminAccess: true")),
	))
}

func TestAdminAccessThatSelectsAModeGetsThat(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	u.allowAdminAccess()
	claim := u.podWithClaim(n, u.addClaim("admin", everyGPU+", selectors: [{cel: {expression: '"+isWhole+"'}}]")).scheduled()
	assert.NoError(t, differs([]string{names.Device(flex0)}, devicesOf(claim)))
}
