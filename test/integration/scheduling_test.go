//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// tally counts devices by their description, as in "vf 0x56c0 2048Mi 100m".
func tally(devices []v1alpha2.AllocatedGpu) map[string]int {
	counts := map[string]int{}
	for _, device := range devices {
		_, model, _ := strings.Cut(ledger.GPUOf(device), "-")
		counts[fmt.Sprintf("%s %s %dMi %dm", device.Mode, model, device.Memory, device.Millicores)]++
	}
	return counts
}

func TestParametersGetWhatTheySay(t *testing.T) {
	t.Parallel()
	const mixed = "flex-170,arc-pro-b60"
	for name, c := range map[string]struct {
		gpus, class, spec string
		want              map[string]int
	}{
		"count gives whole GPUs":                  {gpus: mixed, spec: "count: 2", want: map[string]int{"whole 0x56c0 14248Mi 1000m": 1, "whole 0xe211 24480Mi 1000m": 1}},
		"memory is the least size of a whole GPU": {gpus: mixed, spec: "count: 1, memory: 14249", want: map[string]int{"whole 0xe211 24480Mi 1000m": 1}},
		"millicores make shares of distinct GPUs": {gpus: mixed, spec: "count: 2, memory: 100, millicores: 300", want: map[string]int{"shared 0x56c0 100Mi 300m": 1, "shared 0xe211 100Mi 300m": 1}},
		"a VF has the size asked for":             {gpus: "arc-pro-b60", spec: "count: 1, type: vf, memory: 2048, millicores: 100", want: map[string]int{"vf 0xe211 2048Mi 100m": 1}},
		"half the memory brings half the time":    {gpus: "flex-170", spec: "count: 1, type: vf, memory: 7000", want: map[string]int{"vf 0x56c0 7000Mi 500m": 1}},
		"any tries a VF first":                    {gpus: "arc-a770,flex-170", spec: "count: 1, type: any", want: map[string]int{"vf 0x56c0 846Mi 62m": 1}},
		"any falls back to a whole GPU":           {gpus: "arc-a770", spec: "count: 1, type: any", want: map[string]int{"whole 0x56a0 16288Mi 1000m": 1}},
		"eight VFs fit one GPU":                   {gpus: "flex-170", spec: "count: 8, type: vf, memory: 1024", want: map[string]int{"vf 0x56c0 1024Mi 62m": 8}},
		// The size of their groups depends on the other tests' GPUs, hence a third one.
		"32 VFs span GPUs":     {gpus: "flex-170:3", spec: "count: 32, type: vf", want: map[string]int{"vf 0x56c0 846Mi 62m": 32}},
		"so do 32 of type any": {gpus: "flex-170:3", spec: "count: 32, type: any", want: map[string]int{"vf 0x56c0 846Mi 62m": 32}},
		"any gives VFs as far as they go": {
			gpus: "arc-a770:2,arc-pro-b60:3", spec: "count: 5, type: any, memory: 4096, millicores: 600",
			want: map[string]int{"vf 0xe211 4096Mi 600m": 3, "whole 0x56a0 16288Mi 1000m": 2},
		},
		"a shared class books one millicore": {
			gpus: "flex-170", class: "{shared: true}", spec: "count: 1", want: map[string]int{"shared 0x56c0 0Mi 1m": 1},
		},
		"a selector picks the model": {
			gpus: mixed, class: "{shared: false, deviceSelector: [{type: gpu, name: '*b6?'}]}", spec: "count: 1", want: map[string]int{"whole 0xe211 24480Mi 1000m": 1},
		},
		"a VF selector gives VFs of that model": {
			gpus: mixed, class: "{shared: true, deviceSelector: [{type: vf, name: '0XE211'}]}", spec: "count: 1, type: any, memory: 512, millicores: 100", want: map[string]int{"vf 0xe211 512Mi 100m": 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, n := newTenant(t), newNode(t, c.gpus)
			if c.class != "" {
				c.spec += ", className: " + addClassParams(t, uniqueName("class"), c.class).ready()
			}
			claim := u.podFromTemplate(n, u.addParams("gpus", "{"+c.spec+"}").ready()).scheduled()
			assert.NoError(t, differs(c.want, tally(n.reservation(t, claim))))
			assert.NoError(t, differs(c.want, tally(n.prepare(t, claim))))
		})
	}
}

func TestTheNextPodWaitsUntilOneLeaves(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ first, next string }{
		"shares stop at the memory":      {"{count: 1, memory: 14000, millicores: 1}", "{count: 1, memory: 249, millicores: 1}"},
		"shares stop at 1000 millicores": {"{count: 1, millicores: 600}", "{count: 1, millicores: 401}"},
		"a share keeps out a whole GPU":  {"{count: 1, millicores: 1}", "{count: 1}"},
		"a VF keeps out a share":         {"{count: 1, type: vf}", "{count: 1, millicores: 1}"},
		"a whole GPU keeps out a VF":     {"{count: 1}", "{count: 1, type: vf}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, n := newTenant(t), newNode(t, "flex-170")
			first := u.podFromTemplate(n, u.addParams("first", c.first).ready())
			n.prepare(t, first.scheduled())
			next := u.podFromTemplate(n, u.addParams("next", c.next).ready()).pending()
			for _, p := range []pod{first, next} {
				claim := p.scheduled()
				n.prepare(t, claim)
				n.unprepare(t, claim)
				p.remove()
			}
			n.awaitIdle(t)
		})
	}
}

func TestMonitorsStartBesideABusyGPU(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170")
	u.allowAdminAccess()
	n.prepare(t, u.podFromTemplate(n, u.addParams("whole", "{count: 1}").ready()).scheduled())
	class := addClassParams(t, uniqueName("class"), "{shared: false, monitor: true}").ready()
	for _, p := range []pod{
		u.podFromTemplate(n, u.addParams("shipped", "{count: 1, className: gpu-monitor.intel.com}").ready()),
		u.podWithClaim(n, u.addParams("compiled", "{count: 9, className: "+class+"}").ready()),
		u.podWithClaim(n, u.addClaim("intel", intelMonitor)),
	} {
		claim := p.scheduled()
		assert.NoError(t, differs(names.MonitorOffer, claim.Status.Allocation.Devices.Results[0].Device))
		assert.NoError(t, differs(0, len(n.prepare(t, claim))))
	}
}

func TestABurstThatFitsExactlyIsPlaced(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), newNode(t, "flex-170:2")
	vf, share := u.addParams("vf", "{count: 1, type: vf}").ready(), u.addParams("share", "{count: 1, millicores: 50}").ready()
	var pods []pod
	for i := range 20 {
		pods = append(pods, u.podFromTemplate(n, share))
		if i < 16 {
			pods = append(pods, u.podFromTemplate(n, vf))
		}
	}
	var devices []v1alpha2.AllocatedGpu
	uids := sets.New[string]()
	for _, p := range pods {
		prepared := n.prepare(t, p.scheduled())
		devices = append(devices, prepared...)
		uids.Insert(prepared[0].UID)
	}
	assert.NoError(t, differs(map[string]int{"vf 0x56c0 846Mi 62m": 16, "shared 0x56c0 0Mi 50m": 20}, tally(devices)))
	assert.NoError(t, differs(16+1, uids.Len()))
	for _, p := range pods {
		n.unprepare(t, p.scheduled())
		p.remove()
	}
	n.awaitIdle(t)
}
