//go:build integration

package integration

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// impatient has Prepare give up soon, as the kubelet would ask again.
func impatient(config *plugin.Config) { config.PrepareTimeout = time.Second }

func (n *node) isStateWrite(request *http.Request) bool {
	return request.Method == http.MethodPatch && request.URL.Path == n.statePath()
}

func (u tenant) burst(n *node, template string, count int) (pods []pod) {
	u.t.Helper()
	for range count {
		pods = append(pods, u.podFromTemplate(n, template))
	}
	return pods
}

// runAll has the pods run side by side, each on a device of its own, and returns what ends them.
func (n *node) runAll(t *testing.T, pods []pod) (end func()) {
	t.Helper()
	var containers []*container
	devices := sets.New[string]()
	for _, p := range pods {
		containers = append(containers, n.run(t, p.scheduled()))
		devices.Insert(n.prepare(t, p.scheduled())[0].UID)
	}
	assert.NoError(t, differs(len(pods), devices.Len()))
	return func() {
		t.Helper()
		for i, p := range pods {
			p.mustStay()
			containers[i].end(t)
			p.remove()
		}
		n.awaitIdle(t)
	}
}

func TestTheLeaderIsKilledInABurst(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170:2")
	vf := u.addParams("vf", "{count: 1, type: vf}").ready()
	withoutLeader(t)
	var writes atomic.Int32
	doomed := newLine()
	doomed.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if n.isStateWrite(request) && writes.Add(1) == 2 {
			defer doomed.cut()
		}
		return next.RoundTrip(request)
	}
	first := takeOver(t, doomed)
	pods := u.burst(n, vf, 1)
	n.reservation(t, pods[0].scheduled())
	pods = append(pods, u.burst(n, vf, 19)...)
	eventually(t, doomed.isCut)
	assert.NoError(t, first.stop())
	reserved := n.state(t).Spec.AllocatedClaims

	takeOver(t, newLine())
	end := n.runAll(t, pods)
	for uid, reservation := range reserved {
		assert.NoError(t, differs(reservation, n.state(t).Spec.AllocatedClaims[uid]))
	}
	end()
}

func TestTheLateWriteOfADeposedLeaderIsRefused(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170")
	withoutLeader(t)
	var held atomic.Bool
	resume, status, slow := make(chan struct{}), make(chan int, 1), newLine()
	slow.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch {
		case held.Load():
			return nil, errRefused
		case !n.isStateWrite(request):
			return next.RoundTrip(request)
		}
		held.Store(true)
		select {
		case <-resume:
		case <-t.Context().Done():
		}
		defer close(status)
		response, err := next.RoundTrip(request.WithContext(t.Context()))
		if err == nil {
			status <- response.StatusCode
		}
		return response, err
	}
	takeOver(t, slow)
	old := u.podWithClaim(n, u.addClaim("old", wholeGPU))
	eventually(t, func() error { return unless(held.Load(), "nothing is being reserved") })

	takeOver(t, newLine())
	old.remove()
	claim := u.podWithClaim(n, u.addClaim("new", wholeGPU)).scheduled()
	n.reservation(t, claim)
	close(resume)
	assert.NoError(t, differs(http.StatusConflict, <-status))
	n.run(t, claim)
}

// stalled is the body of a watch that delivers nothing while frozen is set.
type stalled struct {
	io.ReadCloser
	frozen *atomic.Bool
	ended  <-chan struct{}
}

func (s stalled) Read(data []byte) (int, error) {
	count, err := s.ReadCloser.Read(data)
	if s.frozen.Load() {
		<-s.ended
	}
	return count, err
}

func TestADeposedLeaderThatGoesOnWritingDoesNoHarm(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170", impatient)
	vf := u.addParams("vf", "{count: 1, type: vf}").ready()
	var frozen atomic.Bool
	var accepted atomic.Int32
	stale := newLine()
	stale.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		// It never learns of the real Lease, and once frozen, of no claim.
		if strings.Contains(request.URL.Path, "/leases") {
			return grantLease(request), nil
		}
		response, err := next.RoundTrip(request)
		if err == nil && request.URL.Query().Has("watch") && strings.HasSuffix(request.URL.Path, "/resourceclaims") {
			response.Body = stalled{response.Body, &frozen, request.Context().Done()}
		} else if err == nil && n.isStateWrite(request) && response.StatusCode == http.StatusOK {
			accepted.Add(1)
		}
		return response, err
	}
	deposed := startControllerOn(stale, "deposed", steadyLease, func(config *controller.Config) { config.StrandedAfter = time.Hour })
	t.Cleanup(func() { assert.NoError(t, deposed.stop()) })
	eventually(t, deposed.Ready)
	frozen.Store(true)

	pods := u.burst(n, vf, 6)
	eventually(t, func() error { return unless(accepted.Load() > 0, "the deposed leader has dropped no reservation") })
	n.runAll(t, pods)()
}

// grantLease answers as if there were no Lease, and any could be written.
func grantLease(request *http.Request) *http.Response {
	if request.Method == http.MethodGet {
		return reply(http.StatusNotFound)
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": request.Header["Content-Type"]}, Body: request.Body}
}

func TestPodsGoWhileTheControllerIsDown(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170:3", impatient)
	pods, containers := map[string]pod{}, map[string]*container{}
	for name, request := range map[string]string{"forced": wholeGPU + ", " + on(flex0), "ended": anyVF + ", " + on(flex1), "kept": anyVF + ", " + on(flex2)} {
		pods[name] = u.podWithClaim(n, u.addClaim(name, request))
		containers[name] = n.run(t, pods[name].scheduled())
	}
	withoutLeader(t)

	containers["ended"].end(t)
	pods["ended"].remove()
	pods["forced"].remove()
	remove(t, u.path("resourceclaims/forced"))
	blocked, next := u.podWithClaim(n, u.addClaim("blocked", wholeGPU+", "+on(flex0))), u.podWithClaim(n, u.addClaim("next", wholeGPU+", "+on(flex1)))
	assert.NoError(t, errors.Join(
		refusedWith("is it running?", n.tryPrepare(t, blocked.scheduled())), refusedWith("is it running?", n.tryPrepare(t, next.scheduled())),
	))
	n.restartPlugin(t)
	n.prepare(t, containers["kept"].claim)

	takeOver(t, newLine())
	second := n.run(t, next.scheduled())
	blocked.awaitRefusal("blocked", "DeviceUnavailable", "still held by claim "+u.namespace+"/forced")
	n.awaitTaints(t, flex0, names.ReasonHeld)
	containers["forced"].end(t)
	first := n.run(t, blocked.scheduled())
	u.awaitReserved("blocked", metav1.ConditionTrue, "Reserved", "")

	for p, c := range map[pod]*container{blocked: first, next: second, pods["kept"]: containers["kept"]} {
		c.end(t)
		p.remove()
	}
	n.awaitIdle(t)
}

func TestTheNodeRefusesAReservationThatConflicts(t *testing.T) {
	u, n := newTenant(t), newNode(t, "flex-170", impatient)
	holder := n.run(t, u.podWithClaim(n, u.addClaim("holder", wholeGPU)).scheduled())
	withoutLeader(t)
	claim, p := u.allocate(n.name, u.addClaim("intruder", wholeGPU), flex0)
	reservation, err := yaml.Marshal(map[string]v1alpha2.AllocatedClaim{string(claim.UID): {Gpus: n.reservation(t, holder.claim)}})
	assert.NoError(t, err)
	mergePatch(t, n.statePath(), "spec:\n allocatedClaims:\n  "+strings.ReplaceAll(string(reservation), "\n", "\n  "))
	eventually(t, func() error { return refusedWith("still held by claim "+u.namespace+"/holder", n.tryPrepare(t, claim)) })

	takeOver(t, newLine())
	p.awaitRefusal("intruder", "DeviceUnavailable", "still held")
	assert.NoError(t, differs(1, len(n.state(t).Spec.AllocatedClaims)))
}
