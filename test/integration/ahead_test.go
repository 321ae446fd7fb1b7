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
	must(t, differs(int32(2), reads.Load()))
	n.prepare(t, own)
	n.prepare(t, named)
	must(t, differs(int32(4), reads.Load()))
}
