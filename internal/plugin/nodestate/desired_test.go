package nodestate

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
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
		"a GPU is unhealthy":          {func(_, want *spec) { want.TaintedDevices = v1alpha2.TaintedDevices{"a": {}} }, false},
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

func TestAWedgedVFOutranksAnotherLossOnlyIfItEvicts(t *testing.T) {
	type losses = map[string]v1alpha2.LostClaim
	type effects = map[string]resourceapi.DeviceTaintEffect
	wedged, passedOn := v1alpha2.LostClaim{Cause: "wedged"}, v1alpha2.LostClaim{Cause: "passed on", StartedBefore: new(metav1.Unix(1, 0))}
	report := node.Report{Lost: losses{"both": passedOn, "passed on": passedOn}, Wedged: losses{"both": wedged, "wedged": wedged}}
	all := losses{"both": wedged, "passed on": passedOn, "wedged": wedged}
	for name, c := range map[string]struct {
		effects effects
		want    losses
	}{
		"by default":      {nil, all},
		"with NoExecute":  {effects{names.ReasonWedged: resourceapi.DeviceTaintEffectNoExecute}, all},
		"with NoSchedule": {effects{names.ReasonWedged: resourceapi.DeviceTaintEffectNoSchedule}, losses{"both": passedOn, "passed on": passedOn}},
	} {
		if diff := cmp.Diff(c.want, lostClaims(report, c.effects)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
