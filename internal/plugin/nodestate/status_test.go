package nodestate

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func inWords(conditions []metav1.Condition) (all []string) {
	for _, c := range conditions {
		all = append(all, strings.TrimSpace(fmt.Sprint(c.Type, " ", c.Status, " ", c.Reason, " ", c.Message)))
	}
	return all
}

func TestTheConditionsOfAPluginAtWork(t *testing.T) {
	const (
		ready, inUse, healthy, sharing = "Ready True AsExpected", "Cleared False AsExpected", "GPUsHealthy True AsExpected", "SharingAvailable True AsExpected"
		counts, undo                   = "GPUs: 2, prepared claims: 0", "; to go on working, remove the annotation " + names.UninstallAnnotation + " from the plugin's ConfigMap"
	)
	for name, c := range map[string]struct {
		change  func(*observed)
		summary string
		want    []string
	}{
		"all is well":          {func(*observed) {}, counts, []string{ready, inUse, healthy, sharing}},
		"a claim changes none": {func(o *observed) { o.report.Prepared = v1alpha2.PreparedClaims{"uid": nil} }, "GPUs: 2, prepared claims: 1", []string{ready, inUse, healthy, sharing}},
		"GPUs are unhealthy": {
			func(o *observed) { o.Unhealthy = health.Reasons{"b": {"Hot": "99 C"}, "a": {"Wedged": "", "Hot": ""}} }, counts + ", unhealthy: 2",
			[]string{ready, inUse, "GPUsHealthy False GPUUnhealthy GPU a is tainted with Hot, Wedged; GPU b is tainted with Hot", sharing},
		},
		"a dismissed GPU does not count": {
			func(o *observed) {
				o.Unhealthy, o.report.Dismissed = health.Reasons{"a": {"Vanished": ""}}, sets.New("a")
			}, counts + ", unhealthy: 1",
			[]string{ready, inUse, healthy, sharing},
		},
		"a gate is off, and there are faults": {
			func(o *observed) {
				o.WhyNoSharing, o.faults = "no gate", map[string]string{v1alpha2.ConditionUsageNotMeasured: "two", v1alpha2.ConditionSettingsRefused: "one"}
			},
			counts + "; shares and VFs are off: no gate; one; correct the Helm values. Also, two; correct the Helm values",
			[]string{ready, inUse, healthy, "SharingAvailable False FeatureMissing no gate", "SettingsRefused True SettingsRefused one", "UsageNotMeasured True UsageNotMeasured two"},
		},
		"it clears its GPUs": {
			func(o *observed) { o.Uninstalling = true }, "uninstalling: clearing the GPUs" + undo,
			[]string{"Ready False Uninstalling uninstalling: clearing the GPUs" + undo, "Cleared False Uninstalling", healthy, sharing},
		},
		"it has cleared them": {
			func(o *observed) { o.Uninstalling, o.Cleared = true, true }, "uninstalling: the GPUs are cleared" + undo,
			[]string{"Ready False Uninstalling uninstalling: the GPUs are cleared" + undo, "Cleared True Uninstalling", healthy, sharing},
		},
	} {
		t.Run(name, func(t *testing.T) {
			seen := observed{report: node.Report{Offers: offer.Set{"a": {}, "b": {}}}}
			c.change(&seen)
			assert.Equal(t, c.want, inWords(runningConditions(nil, seen, time.Now())))
			assert.Equal(t, c.summary, summary(seen))
		})
	}
}

func TestOnlyATransitionMovesTheTime(t *testing.T) {
	times := func(conditions []metav1.Condition) (seconds []float64) {
		for _, c := range conditions {
			seconds = append(seconds, c.LastTransitionTime.Sub(time.Unix(0, 0)).Seconds())
		}
		return seconds
	}
	at := func(second int64) time.Time { return time.Unix(second, 5e8) }
	starting := notReadyConditions(nil, v1alpha2.ReasonStarting, "", false, at(1))
	running := runningConditions(starting, observed{reports: reports{faults: map[string]string{"Fault": "first"}}}, at(2))
	assert.Equal(t, []float64{2, 1, 2, 2, 2}, times(running))
	reworded := runningConditions(running, observed{reports: reports{faults: map[string]string{"Fault": "second"}}}, at(3))
	assert.Equal(t, times(running), times(reworded))

	stopped := notReadyConditions(reworded, v1alpha2.ReasonStopped, "stopped", true, at(4))
	assert.Equal(t, []string{"Ready False Stopped stopped", "Cleared True Stopped"}, inWords(stopped[:2]))
	assert.Equal(t, reworded[2:], stopped[2:])
	assert.Equal(t, []float64{4, 5, 2, 2, 2}, times(notReadyConditions(stopped, v1alpha2.ReasonStarting, "", false, at(5))))
}

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	message := condition("Fault", true, "Fault", strings.Repeat("€", maxMessageBytes)).Message
	if len(message) != maxMessageBytes/3*3 || !utf8.ValidString(message) {
		t.Errorf("%d bytes are left, which end in %q", len(message), message[len(message)-4:])
	}
}
