package gate

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func class(name, driver, modes string) *resourceapi.DeviceClass {
	class := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.DeviceClassSpec{
		Selectors:            []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}}},
		ExtendedResourceName: new("example.com/" + name),
	}}
	if modes != "" {
		class.Annotations = map[string]string{names.ModesAnnotation: modes}
	}
	return class
}

func classes() []*resourceapi.DeviceClass {
	return []*resourceapi.DeviceClass{
		class("whole", names.Driver, "whole"), class("own", names.Driver, ""), class("monitor", names.Driver, "monitor"), class("admin", names.Driver, "admin"),
		class("nic", "nic.example.com", ""),
	}
}

func on(class string) resourceapi.DeviceRequest {
	return resourceapi.DeviceRequest{Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: class}}
}

func claim(name string, requests ...resourceapi.DeviceRequest) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: requests}}}
}

func template(claim *resourceapi.ResourceClaim) *resourceapi.ResourceClaimTemplate {
	return &resourceapi.ResourceClaimTemplate{ObjectMeta: claim.ObjectMeta, Spec: resourceapi.ResourceClaimTemplateSpec{Spec: claim.Spec}}
}

func TestWhatAsksForAGPUIsListed(t *testing.T) {
	withAdminAccess := on("whole")
	withAdminAccess.Exactly.AdminAccess = new(true)
	found := contents{classes: classes(), claims: []*resourceapi.ResourceClaim{
		claim("whole", on("whole")), claim("own", on("own")), claim("mixed", on("nic"), withAdminAccess, on("whole")),
		claim("fallback", resourceapi.DeviceRequest{FirstAvailable: []resourceapi.DeviceSubRequest{{DeviceClassName: "nic"}, {DeviceClassName: "own"}}}),
		claim("nic", on("nic")), claim("monitor", on("monitor")), claim("admin", withAdminAccess), claim("unknown", on("unknown")), claim("empty"),
	}}
	for _, claim := range found.claims {
		found.templates = append(found.templates, template(claim))
	}
	want := []string{"fallback", "mixed", "own", "whole"}
	assert.Equal(t, v1alpha2.GpuGateSpec{Templates: want, Claims: want}, found.spec())
}

func TestParametersAreListedUntilTheirNameHasAnotherMeaning(t *testing.T) {
	found := contents{classes: classes(), templates: []*resourceapi.ResourceClaimTemplate{template(claim("taken", on("nic")))}}
	for name, spec := range map[string]v1alpha2.GpuClaimParametersSpec{
		"plain": {}, "shareable": {Shareable: true}, "early": {ClassName: "coming"}, "monitor": {ClassName: "monitor", Shareable: true}, "taken": {},
	} {
		found.parameters = append(found.parameters, &v1alpha2.GpuClaimParameters{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	}
	assert.Equal(t, v1alpha2.GpuGateSpec{Templates: []string{"early", "plain", "shareable"}, Claims: []string{"shareable"}}, found.spec())
}

func TestOnlyTheDriversNamespaceListsClassesAndResources(t *testing.T) {
	assert.Equal(t, v1alpha2.GpuGateSpec{}, contents{classes: classes()}.spec(), cmpopts.EquateEmpty())
	assert.Equal(t, v1alpha2.GpuGateSpec{
		Classes:   []string{"admin", "monitor", "own", "whole"},
		Resources: []string{"deviceclass.resource.kubernetes.io/own", "deviceclass.resource.kubernetes.io/whole", "example.com/own", "example.com/whole"},
	}, contents{isDrivers: true, classes: classes()}.spec(), cmpopts.EquateEmpty())
}

func TestAFullListKeepsItsFirstNames(t *testing.T) {
	found := contents{classes: classes()}
	for i := v1alpha2.MaxGateNames + 5; i > 0; i-- {
		found.claims = append(found.claims, claim(fmt.Sprintf("%04d", i), on("whole")))
	}
	listed := found.spec().Claims
	assert.Equal(t, v1alpha2.MaxGateNames, len(listed))
	assert.Equal(t, "0001", listed[0])
}
