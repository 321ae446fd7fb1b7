package parameters

import (
	"context"
	"errors"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/generate"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

func TestChildSync(t *testing.T) {
	params := &v1alpha2.GpuClaimParameters{ObjectMeta: metav1.ObjectMeta{Name: "gpus", UID: "now"}}
	spec := &resourceapi.ResourceClaimSpec{}
	edited := &resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "gpu"}}}}
	var generated metav1.ObjectMeta
	assert.NoError(t, child{create: func(created metav1.ObjectMeta, _ metav1.CreateOptions) error { generated = created; return nil }}.sync(t.Context(), params, spec))
	ownedBy := func(kind, name string, uid types.UID) *metav1.ObjectMeta {
		object := generated.DeepCopy()
		object.OwnerReferences[0].Kind, object.OwnerReferences[0].Name, object.OwnerReferences[0].UID = kind, name, uid
		return object
	}
	const kind = api.GpuClaimParametersKind

	for name, c := range map[string]struct {
		existing *metav1.ObjectMeta
		inUse    bool
		spec     *resourceapi.ResourceClaimSpec
		// want lists the writes, or the reason for none.
		want []string
	}{
		"leaves a current one":                   {&generated, true, spec, nil},
		"replaces an outdated one":               {&generated, false, edited, []string{"delete", "create"}},
		"replaces that of earlier parameters":    {ownedBy(kind, "gpus", "earlier"), false, spec, []string{"delete", "create"}},
		"removes an unwanted one":                {&generated, false, nil, []string{"delete"}},
		"waits to replace one in use":            {&generated, true, edited, []string{"ClaimInUse"}},
		"waits to remove one in use":             {&generated, true, nil, []string{"ClaimInUse"}},
		"never replaces one with no owner":       {&metav1.ObjectMeta{Name: "gpus"}, false, spec, []string{"NameTaken"}},
		"never replaces that of another kind":    {ownedBy("Pod", "gpus", "x"), false, edited, []string{"NameTaken"}},
		"never removes that of other parameters": {ownedBy(kind, "other", "x"), false, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			err := child{
				existing: c.existing, inUse: c.inUse,
				create: func(metav1.ObjectMeta, metav1.CreateOptions) error { got = append(got, "create"); return nil },
				remove: func(_ context.Context, _ string, options metav1.DeleteOptions) error {
					assert.Equal(t, &metav1.Preconditions{UID: &c.existing.UID, ResourceVersion: &c.existing.ResourceVersion}, options.Preconditions)
					got = append(got, "delete")
					return nil
				},
			}.sync(t.Context(), params, c.spec)
			if cause, ok := errors.AsType[*generate.NotReady](err); ok {
				got, err = append(got, cause.Reason), nil
			}
			assert.NoError(t, err)
			assert.Equal(t, c.want, got)
		})
	}
}
