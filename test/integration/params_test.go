//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// params is a GpuClaimParameters, or without a namespace a GpuClassParameters.
type params struct {
	t                     *testing.T
	namespace, name, path string
}

func (u tenant) addParams(name, spec string) params {
	u.t.Helper()
	path := gpuAPI + "/namespaces/" + u.namespace + "/gpuclaimparameters"
	assert.NoError(u.t, post(shared.Clients, path, gpuObject("GpuClaimParameters", name, "spec: "+spec)).Do(u.t.Context()).Error())
	return params{u.t, u.namespace, name, path + "/" + name}
}

func addClassParams(t *testing.T, name, spec string) params {
	t.Helper()
	path := gpuAPI + "/gpuclassparameters"
	assert.NoError(t, post(shared.Clients, path, gpuObject("GpuClassParameters", name, "spec: "+spec)).Do(t.Context()).Error())
	return params{t, "", name, path + "/" + name}
}

func (p params) edit(spec string) params {
	p.t.Helper()
	mergePatch(p.t, p.path, "spec: "+spec)
	return p
}

// ready waits until the present generation is compiled, and returns the name. Whether a GPU could meet
// it depends on the nodes of other tests.
func (p params) ready() string {
	p.t.Helper()
	p.awaitCondition(func(got *metav1.Condition) bool {
		return got.Reason == v1alpha2.ReasonGenerated || got.Reason == v1alpha2.ReasonNoMatchingDevice
	})
	return p.name
}

// notReady waits for the cause to show as both a condition and an Event.
func (p params) notReady(reason, text string) {
	p.t.Helper()
	p.await(metav1.ConditionFalse, reason, text)
	awaitEvent(p.t, p.namespace, p.name, corev1.EventTypeWarning, reason, text)
}

func (p params) await(status metav1.ConditionStatus, reason, text string) {
	p.t.Helper()
	p.awaitCondition(func(got *metav1.Condition) bool {
		return got.Status == status && got.Reason == reason && strings.Contains(got.Message, text)
	})
}

func (p params) awaitCondition(holds func(*metav1.Condition) bool) {
	p.t.Helper()
	eventually(p.t, func() error {
		var object struct {
			Metadata metav1.ObjectMeta
			Status   v1alpha2.ParametersStatus
		}
		body, err := shared.Core.Discovery().RESTClient().Get().AbsPath(p.path).DoRaw(p.t.Context())
		if err := errors.Join(err, json.Unmarshal(body, &object)); err != nil {
			return err
		}
		got := meta.FindStatusCondition(object.Status.Conditions, v1alpha2.ConditionReady)
		return unless(got != nil && got.ObservedGeneration == object.Metadata.Generation && holds(got), "%s has %v", p.name, got)
	})
}

func deviceClass(t *testing.T, name string) (*resourceapi.DeviceClass, error) {
	return shared.Core.ResourceV1().DeviceClasses().Get(t.Context(), name, metav1.GetOptions{})
}
