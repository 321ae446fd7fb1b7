//go:build integration

package alerts

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestAlerts(t *testing.T) {
	c := newCluster(t)
	program := buildController(t)
	tokenFile := writeFile(t, filepath.Join(t.TempDir(), "token"), c.token(t))
	leader := c.startController(t, program)
	leader.waitForLog(t, `"Leading"`)
	standby := c.startController(t, program)

	scenario := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			c.patch(t, `{"spec":{"alerts":null,"taintedDevices":null}}`)
			test(t)
		})
	}
	scenario("a standby taints and clears, with Events", func(t *testing.T) {
		manager := c.startAlertmanager(t, standby, tokenFile)
		hot := manager.fire(t, "Hot", "core")
		c.expect(t, 1, "Hot")
		manager.resolve(t, hot)
		c.expect(t, 0)
		c.expectEvent(t, "AlertFiring")
		c.expectEvent(t, "AlertResolved")
	})
	scenario("a reason lasts until its last alert resolves, and an admin's for good", func(t *testing.T) {
		c.patch(t, taint(`{"reasons":{"Slow":true}}`))
		manager := c.startAlertmanager(t, leader, tokenFile)
		slow, core, memory := manager.fire(t, "Slow", "core"), manager.fire(t, "Hot", "core"), manager.fire(t, "Hot", "memory")
		c.expect(t, 2, "Hot", "Slow")
		manager.resolve(t, slow)
		manager.resolve(t, core)
		c.expect(t, 1, "Hot", "Slow")
		manager.resolve(t, memory)
		c.expect(t, 0, "Slow")
	})
	scenario("an admin's entry with no reason outlasts an alert", func(t *testing.T) {
		c.patch(t, taint(`{}`))
		manager := c.startAlertmanager(t, leader, tokenFile)
		hot := manager.fire(t, "Hot", "core")
		c.expect(t, 1, "Hot", "Tainted")
		manager.resolve(t, hot)
		c.expect(t, 0, "Tainted")
	})
	scenario("a wrong token is refused until it is put right", func(t *testing.T) {
		own := writeFile(t, filepath.Join(t.TempDir(), "token"), "wrong")
		manager := c.startAlertmanager(t, leader, own)
		manager.fire(t, "Hot", "core")
		manager.waitForLog(t, "status code 401")
		c.expect(t, 0)
		writeFile(t, own, c.token(t))
		c.expect(t, 1, "Hot")
	})
	scenario("a resolve outlasts a restart of the receiver", func(t *testing.T) {
		receiver := c.startController(t, program, "--alert-token-file="+tokenFile)
		manager := c.startAlertmanager(t, receiver, tokenFile)
		hot := manager.fire(t, "Hot", "core")
		c.expect(t, 1, "Hot")
		// Alertmanager resolves only what it knows to have been delivered. It sends a group's
		// notifications one after the other, so the second proves that of the first.
		manager.fire(t, "Slow", "core")
		c.expect(t, 2, "Hot", "Slow")
		receiver.kill()
		manager.resolve(t, hot)
		manager.waitForLog(t, "connection refused")
		receiver.start(t)
		c.expect(t, 1, "Slow")
	})
	scenario("replicas agree on concurrent and late deliveries", func(t *testing.T) {
		replicas, token, start := []*server{leader, standby}, c.token(t), time.Now()
		deliver := func(status string, shift int) {
			var group sync.WaitGroup
			for i := range 8 {
				group.Go(func() {
					body := fmt.Sprintf(`{"groupLabels":{"node":%q},"alerts":[%s]}`, node, alert{"Hot", fmt.Sprint(i), start}.json(status, time.Now()))
					if got := replicas[(i+shift)%2].post("/alertmanager/api/v1/alerts", token, body); got != http.StatusOK {
						t.Errorf("%s alert %d: status %d", status, i, got)
					}
				})
			}
			group.Wait()
		}
		deliver("firing", 0)
		c.expect(t, 8, "Hot")
		deliver("resolved", 1)
		deliver("firing", 0)
		c.expect(t, 0)
	})
	scenario("an empty Secret, as a rendered chart has, gets a token that every replica takes", func(t *testing.T) {
		old := c.token(t)
		_, err := c.admin.Core.CoreV1().Secrets(namespace).Patch(t.Context(), "intel-gpu-dra-alert-token", types.MergePatchType, []byte(`{"data":null}`), metav1.PatchOptions{})
		assert.NoError(t, err)
		for _, replica := range []*server{leader, standby} {
			eventually(t, "the new token alone is taken", func() bool {
				const path = "/alertmanager/api/v1/alerts"
				return replica.post(path, c.token(t), "{}") == http.StatusBadRequest && replica.post(path, old, "{}") == http.StatusUnauthorized
			})
		}
	})
	scenario("the policy keeps writers to their own reasons", c.testPolicy)
	scenario("the chart", c.testChart)
}

func (c *cluster) testPolicy(t *testing.T) {
	c.patch(t, taint(`{"reasons":{"Slow":true,"HardwareGone":true}}`))
	kubeconfigs := map[string]string{"controller": c.kubeconfig(t, "controller"), "plugin": c.kubeconfig(t, "kubelet-plugin")}
	for patch, owner := range map[string]string{
		taint(`{"reasons":{"HeldWithoutAllocation":true}}`): "controller",
		taint(`{"reasons":{"Hot":true}}`):                   "",
		taint(`{"reasons":{"Slow":null}}`):                  "",
		taint(`{"reasons":{"HardwareWedged":true}}`):        "plugin",
		taint(`{"reasons":{"HardwareGone":null}}`):          "plugin",
		taint(`null`): "",
		`{"spec":{"taintedDevices":{"other":{}}}}`:                                                                "",
		`{"spec":{"alerts":[{"uid":"a","name":"b","fingerprint":"c","startsAt":"2026-01-01T00:00:00.000000Z"}]}}`: "controller",
	} {
		for writer, kubeconfig := range kubeconfigs {
			if err := tryPatch(t, kubeconfig, patch); writer == owner && err != nil || writer != owner && !apierrors.IsForbidden(err) {
				t.Errorf("the %s writes %s: %v", writer, patch, err)
			}
		}
	}
}

func (c *cluster) testChart(t *testing.T) {
	core, token := c.admin.Core.CoreV1(), c.token(t)
	c.install(t, "alerts.enabled=true")
	if after := c.token(t); after != token || len(token) < 32 {
		t.Errorf("the token was %q, and is %q after an upgrade", token, after)
	}
	service, err := core.Services(namespace).Get(t.Context(), "alert-webhook", metav1.GetOptions{})
	assert.NoError(t, err)
	if port := service.Spec.Ports[0]; port.Port != 80 || port.TargetPort.IntVal != 7777 {
		t.Errorf("the Service has the port %v", port)
	}

	pod := func() corev1.PodSpec {
		deployment, err := c.admin.Core.AppsV1().Deployments(namespace).Get(t.Context(), "intel-gpu-dra-controller", metav1.GetOptions{})
		assert.NoError(t, err)
		return deployment.Spec.Template.Spec
	}
	c.install(t, "alerts.enabled=true", "alerts.existingSecret=mine")
	_, err = core.Secrets(namespace).Get(t.Context(), "intel-gpu-dra-alert-token", metav1.GetOptions{})
	if command := pod().Containers[0].Command; !slices.Contains(command, "--alert-token-secret=mine") || !apierrors.IsNotFound(err) {
		t.Errorf("with an existing Secret, the command is %q, and getting the generated one gives %v", command, err)
	}

	c.install(t, "alerts.enabled=false")
	_, err = core.Services(namespace).Get(t.Context(), "alert-webhook", metav1.GetOptions{})
	if command := pod().Containers[0].Command; slices.Contains(command, "--alert-address=:7777") || !apierrors.IsNotFound(err) {
		t.Errorf("when off, the command is %q, and getting the Service gives %v", command, err)
	}
}

func taint(entry string) string {
	return fmt.Sprintf(`{"spec":{"taintedDevices":{%q:%s}}}`, gpu, entry)
}

// expect waits until this many alerts are on record as firing, and the GPU has these reasons.
func (c *cluster) expect(t *testing.T, firing int, reasons ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d alerts fire and the reasons are %q", firing, reasons), func() bool {
		spec, count := c.spec(t), 0
		for _, record := range spec.Alerts {
			if record.Resolved == nil {
				count++
			}
		}
		entry, tainted := spec.TaintedDevices[gpu]
		return count == firing && tainted == (len(reasons) > 0) && slices.Equal(slices.Sorted(maps.Keys(entry.Reasons)), reasons)
	})
}

func (c *cluster) expectEvent(t *testing.T, reason string) {
	t.Helper()
	eventually(t, "there is an Event "+reason, func() bool {
		events, err := c.admin.Core.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{
			FieldSelector: "involvedObject.kind=GpuAllocationState,involvedObject.name=" + node + ",reason=" + reason,
		})
		assert.NoError(t, err)
		return len(events.Items) > 0
	})
}
