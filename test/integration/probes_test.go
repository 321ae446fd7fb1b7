//go:build integration

package integration

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller"
)

func init() { ctrllog.SetLogger(klog.Background()) }

// replica is a controller with the address of its probes.
type replica struct {
	*controller.Controller
	address string
}

func (r replica) checkReady() error { return r.probe("/readyz") }

// get returns the status and the body of an answer.
func (r replica) get(path, token string) (int, string, error) {
	request, err := http.NewRequest(http.MethodGet, "http://"+r.address+path, nil)
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), errors.Join(err, response.Body.Close())
}

func (r replica) probe(path string) error {
	status, body, err := r.get(path, "")
	return cmp.Or(err, unless(status == http.StatusOK, "%s: %d %s", path, status, body))
}

// scrape sums up the series whose name and labels begin with each prefix.
func (r replica) scrape(token string, prefixes ...string) (sums []float64, err error) {
	status, body, err := r.get("/metrics", token)
	err = errors.Join(err, differs(http.StatusOK, status))
	for _, prefix := range prefixes {
		sum, found := 0.0, false
		for line := range strings.Lines(body) {
			if strings.HasPrefix(line, prefix) {
				value, parseErr := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
				sum, found, err = sum+value, true, errors.Join(err, parseErr)
			}
		}
		sums, err = append(sums, sum), errors.Join(err, unless(found, "there is no %s", prefix))
	}
	return sums, err
}

func scraperToken(t *testing.T) string {
	t.Helper()
	scraper := newTenant(t)
	assert.NoError(t, post(shared.Clients, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", fmt.Sprintf(
		"{metadata: {name: %s}, roleRef: {kind: ClusterRole, name: intel-gpu-dra-metrics}, subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]}",
		scraper.namespace)).Do(t.Context()).Error())
	return tokenOf(t, scraper.namespace, "default")
}

func TestAControllerWithoutTheAPIServerIsAliveButNotReady(t *testing.T) {
	awaitLeader(t, "first")
	startCutOff := func() (*program, replica) {
		cut := newLine()
		cut.cut()
		p := startControllerOn(cut, "standby", steadyLease)
		r := p.Program.(replica)
		eventually(t, func() error { return refusedWith("503 the caches have not synced", r.checkReady()) })
		assert.NoError(t, r.probe("/healthz"))
		return p, r
	}
	// Waiting holds up no shutdown.
	waiting, _ := startCutOff()
	assert.NoError(t, waiting.stop())

	standby, r := startCutOff()
	t.Cleanup(func() { assert.NoError(t, standby.stop()) })
	standby.line.mend()
	eventually(t, r.checkReady)
	token := scraperToken(t)
	eventually(t, func() error {
		sums, err := r.scrape(token, "intel_gpu_dra_leader ")
		return errors.Join(err, differs([]float64{0}, sums))
	})

	standby.line.cut()
	assert.NoError(t, errors.Join(r.checkReady(), r.probe("/healthz")))
}

func TestAControllerIsNotReadyUntilItTakesAlerts(t *testing.T) {
	awaitLeader(t, "first")
	var allowed atomic.Bool
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.URL.Query().Get("fieldSelector") != "metadata.name=token" {
			return next.RoundTrip(request)
		} else if !allowed.Load() {
			return nil, errRefused
		}
		// The chart is installed without alerts, and so without that right.
		request = request.Clone(request.Context())
		request.Header.Del("Impersonate-User")
		return next.RoundTrip(request)
	}
	address, err := shared.ReserveAddress()
	assert.NoError(t, err)
	standby := startControllerOn(through, "standby", steadyLease, func(config *controller.Config) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		config.Alerts.AddTo(flags)
		assert.NoError(t, flags.Parse([]string{"--alert-address=" + address, "--alert-token-secret=token"}))
	})
	t.Cleanup(func() { assert.NoError(t, standby.stop()) })
	eventually(t, func() error {
		return refusedWith("the alert webhook has not started", standby.Ready())
	})
	allowed.Store(true)
	eventually(t, standby.Ready)
}

func TestEachQueueHasMetricsThatNameNoTenant(t *testing.T) {
	t.Parallel()
	u, n, r, token := newTenant(t), newNode(t, "flex-170"), leader.Program.(replica), scraperToken(t)
	u.addQuota("team", "millicores: 1000")
	n.reservation(t, u.podFromTemplate(n, u.addParams("gpu", "{count: 1}").ready()).scheduled())

	for _, name := range []string{"class", "parameters", "reservation", "planner"} {
		of := `{controller="` + name + `"`
		eventually(t, func() error {
			sums, err := r.scrape(token, "workqueue_adds_total"+of, "workqueue_queue_duration_seconds_count"+of, "controller_runtime_reconcile_total"+of,
				"controller_runtime_reconcile_time_seconds_count"+of, "intel_gpu_dra_leader ", "intel_gpu_dra_operations_total", "go_goroutines ")
			return errors.Join(err, unless(!slices.Contains(sums, 0), "%s has %v", name, sums),
				errorOf(r.scrape(token, "workqueue_depth"+of, "workqueue_retries_total"+of, "controller_runtime_reconcile_errors_total"+of)))
		})
	}
	_, body, err := r.get("/metrics", token)
	for line := range strings.Lines(body) {
		err = errors.Join(err, unless(strings.HasPrefix(line, "intel_gpu_dra_") || !strings.Contains(line, u.namespace), "%s", line))
	}
	assert.NoError(t, errors.Join(err, refusedWith("401", r.probe("/metrics"))))
}

func TestAFailedWriteIsCountedAsAnErrorAndAConflictIsNot(t *testing.T) {
	u, n, token := newTenant(t), newNode(t, "flex-170"), scraperToken(t)
	withoutLeader(t)
	var status, failures atomic.Int32
	through := newLine()
	through.tap = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if code := status.Load(); code != 0 && n.isStateWrite(request) {
			failures.Add(1)
			return reply(int(code)), nil
		}
		return next.RoundTrip(request)
	}
	status.Store(http.StatusConflict)
	r := takeOver(t, through).Program.(replica)
	count := func() (errs float64) {
		t.Helper()
		eventually(t, func() error {
			sums, err := r.scrape(token, `controller_runtime_reconcile_errors_total{controller="reservation"}`)
			errs = sums[0]
			return err
		})
		return errs
	}
	before := count()
	claim := u.podWithClaim(n, u.addClaim("gpu", wholeGPU)).scheduled()
	eventually(t, func() error { return unless(failures.Load() > 2, "it has not tried again") })
	assert.NoError(t, differs(before, count()))

	status.Store(http.StatusNotFound)
	eventually(t, func() error { return unless(count() > before, "no error is counted") })
	status.Store(0)
	n.reservation(t, claim)
}
