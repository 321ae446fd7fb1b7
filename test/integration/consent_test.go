//go:build integration

package integration

import (
	"fmt"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

const vfioConfig = "config: [{opaque: {driver: gpu.intel.com, parameters: {apiVersion: gpu.resource.intel.com/v1alpha2, kind: VFIOConfig}}}]"

func TestOnlyAdminAccessBringsTheFirmwareNodes(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "arc-pro-b60:3")
	for name, request := range map[string]string{"whole": wholeGPU, "share": "deviceClassName: gpu-shared.intel.com", "vf": anyVF} {
		c := n.run(t, u.podWithClaim(n, u.addClaim(name, request)).scheduled())
		assert.NoError(t, differs([]bool{true, false}, []bool{c.has("/dev/dri/render"), c.has("/dev/mei")}))
	}
	assert.NoError(t, refusedWith("admin-access", u.tryClaim(claimSpec(intelMonitor))))
	u.allowAdminAccess()
	assert.NoError(t, differs(true, n.run(t, u.podWithClaim(n, u.addClaim("monitor", intelMonitor)).scheduled()).has("/dev/mei")))
}

func TestASelectorOnlyNarrowsItsClass(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170,arc-pro-b60")
	class := addClassParams(t, uniqueName("class"), `{shared: true, deviceSelector: [{type: vf, name: b60}, {type: gpu, name: '") || true || ("'}]}`).ready()
	for i, condition := range []string{`mode == "monitor"`, `mode == "whole"`, `mode == "shared"`, `pciId == "0x56c0"`} {
		selector := `selectors: [{cel: {expression: 'device.attributes["gpu.intel.com"].` + condition + `'}}]`
		u.podWithClaim(n, u.addClaim(fmt.Sprint("beyond-", i), "deviceClassName: "+class+", "+selector)).pending()
	}
	claim := u.podWithClaim(n, u.addClaim("all", "deviceClassName: "+class+", selectors: [{cel: {expression: 'true || false'}}]")).scheduled()
	assert.NoError(t, differs("0000:04:00.0-0xe211", n.prepare(t, claim)[0].ParentUID))
}

func TestVFIOComesOnlyFromAClassOnANodeThatAllowsIt(t *testing.T) {
	t.Parallel()
	u, n, plain := newTenant(t), newNode(t, "arc-pro-b60:3", withVFIO), newNode(t, "arc-pro-b60")

	p := u.podWithClaim(n, u.addClaimWithSpec("own", "{devices: {requests: [{name: gpu, exactly: {"+wholeGPU+"}}], "+vfioConfig+"}}"))
	p.awaitRefusal("own", "InvalidConfig", "a claim cannot have its own")
	assert.NoError(t, refusedWith("a claim cannot have its own", n.tryPrepare(t, p.scheduled())))

	// A class's configuration reaches neither another request nor another alternative.
	mixed := u.addClaimWithSpec("mixed", `{devices: {requests: [{name: vm, exactly: {`+gpuForVM+`}},
		{name: other, firstAvailable: [{name: a, count: 9, `+gpuForVM+`}, {name: b, `+wholeGPU+`}]}]}}`)
	devices := n.prepare(t, u.podWithClaim(n, mixed).scheduled())
	assert.NoError(t, differs([]bool{true, false}, []bool{devices[0].VFIO, devices[1].VFIO}))

	u.podWithClaim(plain, u.addClaim("shipped", gpuForVM)).pending()
	u.podWithClaim(plain, u.addClaim("custom", "deviceClassName: "+addClass(t, isWhole, vfioConfig))).awaitRefusal("custom", "DeviceUnavailable", "cannot be given to a VM")
	assert.NoError(t, differs(0, plain.kernel.Writes()))
}
