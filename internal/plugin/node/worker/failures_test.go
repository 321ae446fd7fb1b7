package worker

import (
	"errors"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestBlame(t *testing.T) {
	for name, c := range map[string]struct {
		cause              error
		retired            bool
		wantGPU, wantClaim bool
	}{
		"the kernel's error is the GPU's fault": {cause: syscall.EIO, wantGPU: true, wantClaim: true},
		"someone else's VFs are not":            {cause: ErrForeignVFs},
		"nor is a sysfs that is read-only":      {cause: syscall.EROFS},
		"a retired offer lets the pod move":     {cause: ErrForeignVFs, retired: true, wantClaim: true},
	} {
		t.Run(name, func(t *testing.T) {
			failures := Failures{"gpu": {c.cause, sets.New("a")}}
			retired := sets.New[string]()
			if c.retired {
				retired.Insert("vf2")
			}
			gpus, claims := failures.Blame(map[string][]v1alpha2.AllocatedGpu{"a": {{Offer: "vf2"}}}, retired)
			assert.Equal(t, []bool{c.wantGPU, c.wantClaim}, []bool{gpus["gpu"] != "", claims["a"] != ""})
		})
	}
}

func TestOnlyAFailedClaimIsToldToStopWaiting(t *testing.T) {
	failed, waiting := failure{syscall.EIO, sets.New("a")}, errors.New("not ready")
	failures := Failures{"gpu": failed}
	assert.Equal(t, []bool{false, true}, []bool{failed.equal(failures["another"]), failed.equal(failures["gpu"])})
	for claim, want := range map[string]bool{"a": true, "b": false} {
		err := failures["gpu"].explain(claim, waiting)
		assert.Equal(t, []bool{true, want}, []bool{errors.Is(err, syscall.EIO), errors.Is(err, ErrKeepsFailing)})
	}
	assert.Equal(t, "not ready", failures["another"].explain("a", waiting).Error())
}
