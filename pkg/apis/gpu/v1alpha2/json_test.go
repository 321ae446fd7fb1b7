package v1alpha2_test

import (
	"encoding/json"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestZeroValuesEncodeAsTheSchemaNeeds(t *testing.T) {
	for want, value := range map[string]any{
		// The API server then gives count its default.
		`{}`:               v1alpha2.GpuClaimParametersSpec{},
		`{"shared":false}`: v1alpha2.GpuClassParametersSpec{},
		`{"metadata":{}}`:  v1alpha2.GpuClaimParameters{},
		// The writers patch fields below spec, so it must be there.
		`{"metadata":{},"spec":{}}`: v1alpha2.GpuAllocationState{},
		`{"uid":"","memory":0,"millicores":0,"model":"","type":"","parentuid":"","maxvfs":0,"vfindex":0,"ecc":false}`: v1alpha2.AllocatableGpu{},
		`{"uid":"","memory":0,"millicores":0,"type":"","parentuid":"","vfindex":0,"profile":""}`:                      v1alpha2.AllocatedGpu{},
	} {
		if got, err := json.Marshal(value); err != nil || string(got) != want {
			t.Errorf("%T encodes as %s, %v; want %s", value, got, err, want)
		}
	}
}
