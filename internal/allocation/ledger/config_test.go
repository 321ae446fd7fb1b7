package ledger_test

import (
	"encoding/json"
	"errors"
	"maps"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

const vfioConfig = `{"apiVersion":"gpu.resource.intel.com/v1alpha2","kind":"VFIOConfig"}`

func configured(driver string, source resourceapi.AllocationConfigSource, parameters []byte, requests ...string) ledger.Claim {
	c := claim("x", whole("a"))
	c.Config = []resourceapi.DeviceAllocationConfiguration{{Source: source, Requests: requests, DeviceConfiguration: resourceapi.DeviceConfiguration{
		Opaque: &resourceapi.OpaqueDeviceConfiguration{Driver: driver, Parameters: runtime.RawExtension{Raw: parameters}},
	}}}
	return c
}

func TestAClassesConfigurationIsForItsOwnRequests(t *testing.T) {
	for request, want := range map[string]bool{"gpu": true, "gpu/vm": true, "gpu/other": false, "other": false} {
		c := configured(names.Driver, resourceapi.AllocationConfigSourceClass, []byte(vfioConfig), request)
		assert.Equal(t, want, c.ForVM(ledger.Result{Request: "gpu/vm"}))
	}
}

func FuzzConfig(f *testing.F) {
	for _, parameters := range []string{
		vfioConfig, "", "null", "[]", "{}", `{"kind":"VFIOConfig"}`, `{"kind":1}`,
		`{"apiVersion":"gpu.resource.intel.com/v1alpha2","kind":"VFIOConfig","driver":"../x"}`,
		`{"apiVersion":"gpu.resource.intel.com/v1alpha2","KIND":"VFIOConfig"}`,
	} {
		f.Add([]byte(parameters))
	}
	f.Fuzz(func(t *testing.T, parameters []byte) {
		verdict := func(driver string, source resourceapi.AllocationConfigSource) []bool {
			c := configured(driver, source, parameters)
			return []bool{errors.Is(c.Authorize(), ledger.ErrConfig), c.ForVM(c.Held[0])}
		}
		assert.Equal(t, []bool{true, false}, verdict(names.Driver, resourceapi.AllocationConfigSourceClaim))
		assert.Equal(t, []bool{false, false}, verdict("nic.example.com", resourceapi.AllocationConfigSourceClass))

		got := verdict(names.Driver, resourceapi.AllocationConfigSourceClass)
		refused, forVM := got[0], got[1]
		var fields map[string]string
		exact := json.Unmarshal(parameters, &fields) == nil && maps.Equal(fields, map[string]string{"apiVersion": "gpu.resource.intel.com/v1alpha2", "kind": "VFIOConfig"})
		if fields["kind"] == "MonitorConfig" && !forVM {
			return
		}
		if refused == forVM || forVM && !exact || refused && string(parameters) == vfioConfig {
			t.Errorf("a class with %q is refused: %t, and for a VM: %t", parameters, refused, forVM)
		}
	})
}

func TestOnlyItsOwnClassGrantsTheMonitor(t *testing.T) {
	const consent = `{"apiVersion":"gpu.resource.intel.com/v1alpha2","kind":"MonitorConfig"}`
	for name, c := range map[string]struct {
		source          resourceapi.AllocationConfigSource
		request, device string
		monitors        int
	}{
		"the class consents":              {resourceapi.AllocationConfigSourceClass, "gpu", names.MonitorOffer, 1},
		"the claim itself does":           {resourceapi.AllocationConfigSourceClaim, "gpu", names.MonitorOffer, 0},
		"another request's class does":    {resourceapi.AllocationConfigSourceClass, "other", names.MonitorOffer, 0},
		"the class selects a GPU instead": {resourceapi.AllocationConfigSourceClass, "gpu", "a", 0},
	} {
		t.Run(name, func(t *testing.T) {
			got := ledger.ClaimOn("node", &resourceapi.ResourceClaim{Status: resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{
				Devices: resourceapi.DeviceAllocationResult{
					Results: []ledger.Result{{Request: "gpu", Driver: names.Driver, Pool: "node", Device: c.device}},
					Config:  configured(names.Driver, c.source, []byte(consent), c.request).Config,
				},
			}}})
			assert.Equal(t, []int{c.monitors, 1 - c.monitors}, []int{len(got.Admin), len(got.Held)})
		})
	}
}
