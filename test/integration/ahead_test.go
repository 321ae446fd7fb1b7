//go:build integration

package integration

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestOnlyAPodsOwnClaimIsReadAheadOfPrepare(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170:2"))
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
	own := u.podFromTemplate(n, u.addParams("own", "{count: 1}").ready()).scheduled()
	eventually(t, func() error { return differs(int32(1), reads.Load()) })
	n.prepare(t, named)
	n.prepare(t, own)
	must(t, differs(int32(2), reads.Load()))
	n.prepare(t, own)
	must(t, differs(int32(3), reads.Load()))
}
