package plugin

import (
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestOnlyAPreparedClaimThatIsReservedCanWait(t *testing.T) {
	type spec = v1alpha2.GpuAllocationStateSpec
	onGPU := func(uid string) []v1alpha2.AllocatedGpu {
		return []v1alpha2.AllocatedGpu{{UID: uid, Mode: v1alpha2.ModeWhole}}
	}
	for name, c := range map[string]struct {
		change  func(have, want *spec)
		canWait bool
	}{
		"it is reserved":              {func(_, _ *spec) {}, true},
		"it is listed already":        {func(have, _ *spec) { have.PreparedClaims["new"] = onGPU("b") }, false},
		"its reservation is gone":     {func(have, _ *spec) { delete(have.AllocatedClaims, "new") }, false},
		"it is reserved elsewhere":    {func(have, _ *spec) { have.AllocatedClaims["new"] = v1alpha2.AllocatedClaim{Gpus: onGPU("c")} }, false},
		"another claim was released":  {func(_, want *spec) { delete(want.PreparedClaims, "old") }, false},
		"another claim is unreserved": {func(_, want *spec) { want.PreparedClaims["stray"] = onGPU("c") }, false},
		"a GPU has fallen sick":       {func(_, want *spec) { want.TaintedDevices = v1alpha2.TaintedDevices{"a": {}} }, false},
	} {
		have := &v1alpha2.GpuAllocationState{StatusMessage: "prepared claims: 1", Spec: spec{
			AllocatedClaims: v1alpha2.AllocatedClaims{"old": {Gpus: onGPU("a")}, "new": {Gpus: onGPU("b")}},
			PreparedClaims:  v1alpha2.PreparedClaims{"old": onGPU("a")},
		}}
		want := have.DeepCopy()
		want.StatusMessage, want.Spec.PreparedClaims["new"] = "prepared claims: 2", onGPU("b")
		c.change(&have.Spec, &want.Spec)
		if got := canWait(have, *want); got != c.canWait {
			t.Errorf("%s: canWait is %v", name, got)
		}
	}
}
