//go:build integration

package integration

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestAnOfferGoesOnTheControllersWordAndWithNoListOfClaims(t *testing.T) {
	s := addSettings(t, "rules: [{modes: [whole]}]")
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170:2"), s.use, brisk)
	var lists atomic.Int32
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, "/resourceclaims") {
			lists.Add(1)
		}
		return next.RoundTrip(request)
	}
	n.launchPlugin(through)
	n.register(t)
	n.awaitServing(t)

	// The GpuAllocationState never hears of this claim before its offer is due to go.
	withoutLeader(t)
	p := u.podWithClaim(n, u.addClaim("unseen", wholeGPU+", "+on(flex0)))
	claim := p.scheduled()
	s.set("rules: [{exclude: true}]")
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error { return differs(2, len(state.Spec.RetiredOffers)) })
	n.awaitOffers(t, flex1, "")

	takeOver(t, newLine())
	n.awaitOffers(t, flex1)
	n.awaitOffers(t, flex0, "")
	n.run(t, claim).end(t)
	p.remove()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return differs(0, len(state.Spec.AllocatableDevices)+len(state.Spec.RetiredOffers)+len(state.Spec.UnclaimedOffers))
	})
	assert.NoError(t, differs(int32(0), lists.Load()))
}
