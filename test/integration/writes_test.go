//go:build integration

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// trap springs at one of a program's writes to the API server. Either that write fails, or it
// arrives and the program is killed before it hears so.
type trap struct {
	*line
	kills bool
	// restart is called once, by the test's goroutine, after a kill.
	restart func()

	mu        sync.Mutex
	countdown int
	// only is the kind of write that counts, or "" for all.
	only string
	// sprung is as in "PATCH gpuallocationstates".
	sprung string
}

var resourceInPath = regexp.MustCompile(`/v1\w*/(?:namespaces/[^/]+/)?([^/]+)`)

func newTrap(at int, kills bool) *trap {
	tr := &trap{line: newLine(), kills: kills, countdown: at}
	tr.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !tr.springs(request) {
			return next.RoundTrip(request)
		} else if !kills {
			return reply(http.StatusInternalServerError), nil
		}
		defer tr.cut()
		if response, err := next.RoundTrip(request); err == nil {
			_ = response.Body.Close()
		}
		return nil, errRefused
	}
	return tr
}

func reply(status int) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"text/plain"}}, Body: io.NopCloser(strings.NewReader("on purpose"))}
}

// springs leaves out the Lease, which is written with or without claims.
func (tr *trap) springs(request *http.Request) bool {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if request.Method == http.MethodGet || strings.Contains(request.URL.Path, "/leases") {
		return false
	}
	kind := request.Method + " " + resourceInPath.FindStringSubmatch(request.URL.Path)[1]
	if tr.only != "" && kind != tr.only {
		return false
	}
	if tr.countdown--; tr.countdown == 0 {
		tr.sprung = kind
	}
	return tr.countdown == 0
}

// disarm returns the write that was caught, if any was.
func (tr *trap) disarm() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.countdown = -1
	return tr.sprung
}

// step is like eventually, but restarts the program if it is killed meanwhile.
func (tr *trap) step(t *testing.T, check func() error) {
	t.Helper()
	eventually(t, func() error {
		if restart := tr.restart; restart != nil && tr.isCut() == nil {
			tr.restart = nil
			restart()
		}
		return check()
	})
}

// atEveryWrite runs a scenario with a trap at the first write, then at the second, until there is
// none left to catch. want is only a check of the traps: further kinds of write are covered too.
func atEveryWrite(t *testing.T, kills bool, want []string, scenario func(*testing.T, *trap) (caught string)) {
	caught := sets.New[string]()
	run := func(name string, tr *trap) (last string) {
		t.Run(name, func(t *testing.T) {
			defer func() { t.Log("The trap caught:", tr.disarm()) }()
			last = scenario(t, tr)
			caught.Insert(last)
		})
		return last
	}
	for at, last := 1, "none yet"; last != "" && !t.Failed(); at++ {
		last = run(fmt.Sprint(at), newTrap(at, kills))
	}
	// Writes that are made side by side can swap their places between two runs.
	for _, kind := range want {
		if !caught.Has(kind) && !t.Failed() {
			tr := newTrap(1, kills)
			tr.only = kind
			run(kind, tr)
		}
	}
	assert.NoError(t, unless(caught.HasAll(want...), "the traps caught %q, want at least %q", sets.List(caught), want))
}

// liveAndEnd takes a claim for a VF from its parameters to its end. The pod is deleted by force,
// which has the controller and the plugin write the most.
func (tr *trap) liveAndEnd(t *testing.T, u tenant, n *node) (caught string) {
	t.Helper()
	params := u.addParams(uniqueName("vf"), "{count: 1, type: vf, shareable: true}")
	p := u.podWithClaim(n, params.name)
	tr.step(t, func() error { return unless(p.object().Spec.NodeName != "", "the pod is not scheduled") })
	claim := p.scheduled()
	var running *container
	tr.step(t, func() (err error) { running, err = n.tryRun(t, claim); return err })
	p.remove()
	tr.step(t, func() error {
		offers, err := n.offers(t)
		spec := n.state(t).Spec
		return errors.Join(err, differs([]int{1, 1, 1}, []int{len(spec.AllocatedClaims), len(spec.PreparedClaims), len(offers[names.Device(flex0)].Taints)}))
	})
	running.exit(t)
	tr.step(t, func() error { return n.tryUnprepare(t, claim) })

	converged := func() error {
		offers, err := n.offers(t)
		generated, paramsErr := shared.GPU.GpuV1alpha2().GpuClaimParameters(u.namespace).Get(t.Context(), params.name, metav1.GetOptions{})
		return errors.Join(err, paramsErr, n.idle(t), n.plugin.Ready(), differs(0, len(offers[names.Device(flex0)].Taints)),
			differs("Ready", n.state(t).Status), differs(true, meta.IsStatusConditionTrue(generated.Status.Conditions, "Ready")))
	}
	tr.step(t, converged)
	// The very last write may have been the one.
	if caught = tr.disarm(); caught != "" && tr.kills {
		eventually(t, tr.isCut)
		tr.step(t, converged)
	}
	return caught
}

var mishaps = map[string]bool{"fails": false, "is the last before a kill": true}

func TestEachWriteOfThePlugin(t *testing.T) {
	t.Parallel()
	for name, kills := range mishaps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := []string{"POST gpuallocationstates", "PATCH gpuallocationstates", "POST resourceslices", "PUT resourceslices"}
			atEveryWrite(t, kills, want, func(t *testing.T, tr *trap) string {
				u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170"), impatient)
				tr.restart = func() {
					assert.NoError(t, n.plugin.stop())
					n.startPlugin(t)
				}
				n.launchPlugin(tr.line)
				tr.step(t, func() error { return n.tryRegister(t) })
				tr.step(t, func() error { return errorOf(n.offers(t)) })
				return tr.liveAndEnd(t, u, n)
			})
		})
	}
}

func TestARefusedReportHoldsUpNoReleaseOrTaint(t *testing.T) {
	t.Parallel()
	u, n := newTenant(t), shared.addBareNode(t, machineOf(t, "flex-170:3"), brisk)
	var refusing atomic.Bool
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if refusing.Load() && n.isStateWrite(request) {
			body, err := io.ReadAll(request.Body)
			if err != nil {
				return nil, err
			} else if bytes.Contains(body, []byte("/spec/findings")) {
				return reply(http.StatusRequestEntityTooLarge), nil
			}
			request.Body = io.NopCloser(bytes.NewReader(body))
		}
		return next.RoundTrip(request)
	}
	n.launchPlugin(through)
	n.register(t)
	n.awaitServing(t)
	p := u.podWithClaim(n, u.addClaim("gpu", wholeGPU+", "+on(flex0)))
	running := n.run(t, p.scheduled())
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error { return differs(1, len(state.Spec.PreparedClaims)) })

	refusing.Store(true)
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultUnbind, flex2)))
	n.awaitEvent(t, corev1.EventTypeWarning, "NoKernelDriver", "")
	assert.NoError(t, n.kernel.Inject(fault(sim.FaultWedged, flex1)))
	running.end(t)
	p.remove()
	n.awaitState(t, func(state *v1alpha2.GpuAllocationState) error {
		return errors.Join(differs(0, len(state.Spec.PreparedClaims)+len(state.Spec.AllocatedClaims)+len(state.Spec.Findings)),
			differs(true, state.Spec.TaintedDevices[flex1].Reasons[names.ReasonWedged]))
	})
	refusing.Store(false)
	n.awaitFindings(t, "0000:05:00.0 NoKernelDriver")
}

func TestEachWriteOfTheController(t *testing.T) {
	n := newNode(t, "flex-170", impatient)
	withoutLeader(t)
	strict := func(config *controller.Config) { config.StrandedAfter = 0 }
	for name, kills := range mishaps {
		t.Run(name, func(t *testing.T) {
			want := []string{"POST resourceclaimtemplates", "POST resourceclaims", "PUT gpuclaimparameters", "PATCH gpuallocationstates"}
			atEveryWrite(t, kills, want, func(t *testing.T, tr *trap) string {
				first := takeOver(t, tr.line, strict)
				tr.restart = func() {
					assert.NoError(t, first.stop())
					takeOver(t, newLine(), strict)
				}
				return tr.liveAndEnd(t, newTenant(t), n)
			})
		})
	}
}
