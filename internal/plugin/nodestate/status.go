package nodestate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// maxMessageBytes is the CRD's limit for a condition. The API server would refuse the whole write.
const maxMessageBytes = 32768

func statusPatch(status, message string, conditions []metav1.Condition) kube.Patch {
	return kube.Patch{}.Set("/status", status).Set("/statusMessage", message).Set("/conditions", conditions)
}

// summary is the status message of a plugin at work.
func summary(seen observed) string {
	if seen.Uninstalling {
		progress := "clearing the GPUs"
		if seen.Cleared {
			progress = "the GPUs are cleared"
		}
		return fmt.Sprintf("uninstalling: %s; to go on working, remove the annotation %s from the plugin's ConfigMap", progress, names.UninstallAnnotation)
	}
	text := fmt.Sprintf("GPUs: %d, prepared claims: %d", len(seen.report.Offers), len(seen.report.Prepared))
	if len(seen.Unhealthy) > 0 {
		text += fmt.Sprintf(", unhealthy: %d", len(seen.Unhealthy))
	}
	if len(seen.report.Findings) > 0 {
		text += fmt.Sprintf(", findings: %d", len(seen.report.Findings))
	}
	if seen.WhyNoSharing != "" {
		text += "; " + names.SharingOff + seen.WhyNoSharing
	}
	separator := "; "
	for _, fault := range slices.Sorted(maps.Keys(seen.faults)) {
		text, separator = text+separator+withFix(fault, seen.faults[fault]), ". Also, "
	}
	return text
}

// runningConditions returns those of a plugin at work. None tells of claims, so a claim adds no write.
func runningConditions(last []metav1.Condition, seen observed, now time.Time) []metav1.Condition {
	var unhealthy []string
	for uid, reasons := range hardwareReasons(seen) {
		unhealthy = append(unhealthy, fmt.Sprintf("GPU %s is tainted with %s", uid, strings.Join(reasons, ", ")))
	}
	slices.Sort(unhealthy)
	next := []metav1.Condition{
		condition(v1alpha2.ConditionReady, true, v1alpha2.ReasonAsExpected, ""),
		condition(v1alpha2.ConditionCleared, false, v1alpha2.ReasonAsExpected, ""),
		trueUnless(v1alpha2.ConditionGPUsHealthy, v1alpha2.ReasonGPUUnhealthy, strings.Join(unhealthy, "; ")),
		trueUnless(v1alpha2.ConditionSharingAvailable, v1alpha2.ReasonFeatureMissing, seen.WhyNoSharing),
	}
	if seen.Uninstalling {
		copy(next, notReady(v1alpha2.ReasonUninstalling, summary(seen), seen.Cleared))
	}
	for _, fault := range slices.Sorted(maps.Keys(seen.faults)) {
		next = append(next, condition(fault, true, fault, seen.faults[fault]))
	}
	return withTransitionTimes(last, next, now)
}

// notReadyConditions is for a plugin that starts or stops. It leaves all but Ready and Cleared as they last were.
func notReadyConditions(last []metav1.Condition, reason, message string, cleared bool, now time.Time) []metav1.Condition {
	next := notReady(reason, message, cleared)
	others := slices.DeleteFunc(slices.Clone(last), func(c metav1.Condition) bool { return meta.FindStatusCondition(next, c.Type) != nil })
	return withTransitionTimes(last, append(next, others...), now)
}

func notReady(reason, message string, cleared bool) []metav1.Condition {
	return []metav1.Condition{condition(v1alpha2.ConditionReady, false, reason, message), condition(v1alpha2.ConditionCleared, cleared, reason, "")}
}

func trueUnless(conditionType, reason, cause string) metav1.Condition {
	if cause == "" {
		reason = v1alpha2.ReasonAsExpected
	}
	return condition(conditionType, cause == "", reason, cause)
}

// condition has no observedGeneration, since each write of this object raises its generation.
func condition(conditionType string, holds bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], "")}
}

// withTransitionTimes uses whole seconds, as the API server does, or the object would never match.
func withTransitionTimes(last, next []metav1.Condition, now time.Time) []metav1.Condition {
	for i, c := range next {
		next[i].LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
		if earlier := meta.FindStatusCondition(last, c.Type); earlier != nil && earlier.Status == c.Status {
			next[i].LastTransitionTime = earlier.LastTransitionTime
		}
	}
	return next
}
