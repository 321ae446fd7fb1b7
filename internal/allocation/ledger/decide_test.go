package ledger_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestDecide(t *testing.T) {
	type (
		byClaim = map[string]devices
		claims  = []ledger.Claim
		words   = map[string]string
	)
	vf := part("a-vf2", 100, 100)
	a, b, vfs := reserved(t, whole("a")), reserved(t, whole("b")), reserved(t, vf, vf)
	made := slices.Clone(vfs[1:])
	made[0].UID = "a1"
	classic := devices{{UID: "a", Type: "gpu", Memory: 1000, Millicores: 1000}}
	onA, onB, nextOnA := claim("x", whole("a")), claim("x", whole("b")), claim("y", whole("a"))

	for name, c := range map[string]struct {
		notReady           bool
		reserved, prepared byClaim
		claims             claims
		want               byClaim
		wantRefused        words
		wantStranded       []string
	}{
		"claims are served in order":           {claims: claims{nextOnA, onA}, want: byClaim{"y": a}, wantRefused: words{"x": "held by claim ml/y"}},
		"a reservation beats an older claim":   {reserved: byClaim{"x": a}, claims: claims{nextOnA, onA}, want: byClaim{"x": a}, wantRefused: words{"y": "ml/x"}},
		"a VF keeps its index":                 {reserved: byClaim{"x": vfs[1:]}, claims: claims{claim("x", vf)}, want: byClaim{"x": vfs[1:]}},
		"an unprepared reservation is dropped": {reserved: byClaim{"x": a}, claims: claims{nextOnA}, want: byClaim{"y": a}},
		"an unprepared claim moves":            {reserved: byClaim{"x": a}, claims: claims{onB}, want: byClaim{"x": b}},
		"a lost reservation is restored":       {prepared: byClaim{"x": made}, claims: claims{claim("x", vf)}, want: byClaim{"x": vfs[1:]}},
		"admin access holds nothing":           {claims: claims{{UID: "m", Namespace: "ml", Name: "m", Admin: onA.Held}, onA}, want: byClaim{"m": {}, "x": a}},
		"a prepared claim outlives its allocation": {
			reserved: byClaim{"x": a}, prepared: byClaim{"x": a}, claims: claims{nextOnA},
			want: byClaim{"x": a}, wantRefused: words{"y": "held by claim ml/x"}, wantStranded: []string{"a"},
		},
		"a stranded VF strands its parent": {reserved: byClaim{"x": vfs[1:]}, prepared: byClaim{"x": made}, want: byClaim{"x": vfs[1:]}, wantStranded: []string{"a"}},
		"a prepared claim does not move": {
			reserved: byClaim{"x": b}, prepared: byClaim{"x": a}, claims: claims{onB},
			want: byClaim{"x": a}, wantRefused: words{"x": "allocated anew"}, wantStranded: []string{"a"},
		},
		"what is prepared beats what is reserved": {
			reserved: byClaim{"y": a}, prepared: byClaim{"x": a}, claims: claims{nextOnA, onA}, want: byClaim{"x": a}, wantRefused: words{"y": "ml/x"},
		},
		"a reservation gives way to a prepared VF": {
			reserved: byClaim{"y": vfs[1:]}, prepared: byClaim{"x": made}, claims: claims{claim("x", vf), claim("y", vf)}, want: byClaim{"x": vfs[1:], "y": vfs[:1]},
		},
		"a node that is not ready keeps and drops, but adds nothing": {
			notReady: true, reserved: byClaim{"x": b, "gone": a}, claims: claims{onB, nextOnA}, want: byClaim{"x": b}, wantRefused: words{"y": "not Ready"},
		},
		"an entry in Intel's form is made anew":        {reserved: byClaim{"x": classic}, claims: claims{onA}, want: byClaim{"x": a}},
		"an entry in Intel's form goes with its claim": {reserved: byClaim{"x": classic}},
	} {
		t.Run(name, func(t *testing.T) {
			entries := func(held byClaim) map[string]v1alpha2.AllocatedClaim {
				all := map[string]v1alpha2.AllocatedClaim{}
				for uid, gpus := range held {
					all[uid] = v1alpha2.AllocatedClaim{Gpus: gpus, Namespace: "ml", Name: uid}
				}
				return all
			}
			state := &v1alpha2.GpuAllocationState{Status: "Ready", Spec: v1alpha2.GpuAllocationStateSpec{
				AllocatableDevices: allocatable(), AllocatedClaims: entries(c.reserved), PreparedClaims: v1alpha2.PreparedClaims{},
			}}
			for uid, gpus := range c.prepared {
				state.Spec.PreparedClaims[uid] = gpus
			}
			if c.notReady {
				state.Status = "NotReady"
			}
			before := state.DeepCopy()

			got := ledger.Decide(state, c.claims)
			assert.Equal(t, entries(c.want), got.Reservations, cmpopts.IgnoreFields(v1alpha2.AllocatedClaim{}, "AdminAccess"))
			assert.Equal(t, c.wantStranded, sets.List(got.Stranded), cmpopts.EquateEmpty())
			assert.Equal(t, len(c.wantRefused), len(got.Refused))
			for uid, want := range c.wantRefused {
				checkError(t, want, got.Refused[uid])
			}
			assert.Equal(t, before, state)

			// The controller decides again on what it wrote, and must then come to rest.
			state.Spec.AllocatedClaims = got.Reservations
			assert.Equal(t, got.Reservations, ledger.Decide(state, c.claims).Reservations)
		})
	}
}

func readyState() *v1alpha2.GpuAllocationState {
	return &v1alpha2.GpuAllocationState{Status: "Ready", Spec: v1alpha2.GpuAllocationStateSpec{AllocatableDevices: allocatable()}}
}

func TestAdminAccessIsListedUntilItIsUnprepared(t *testing.T) {
	state := readyState()
	state.Spec.AllocatedClaims = ledger.Decide(state, []ledger.Claim{{UID: "m", Admin: []ledger.Result{whole("a-admin")}}}).Reservations
	state.Spec.PreparedClaims = v1alpha2.PreparedClaims{"m": {}}
	assert.Equal(t, []string{"a-admin"}, ledger.Decide(state, nil).Reservations["m"].AdminAccess)
	checkError(t, "adminAccess: true", ledger.Decide(state, []ledger.Claim{claim("x", whole("a-admin"))}).Refused["x"])
}

func TestANodeTakesOnlySoManyDevices(t *testing.T) {
	var claims []ledger.Claim
	for i := range 900 {
		claims = append(claims, claim(fmt.Sprint("share", i), part("a-shared", 0, 1)), ledger.Claim{UID: fmt.Sprint("monitor", i), Admin: []ledger.Result{whole("monitor")}})
	}
	got := ledger.Decide(readyState(), claims)
	assert.Equal(t, 800+256, len(got.Reservations))
	checkError(t, "the limit is 800", got.Refused["share800"])
	checkError(t, "the limit is 256", got.Refused["monitor256"])
}

func TestAnOfferThatARefusedClaimNamesIsNotUnclaimed(t *testing.T) {
	assert.Equal(t, map[string]string{"b": "noon"}, ledger.Unclaimed(map[string]string{"a": "noon", "b": "noon"}, []ledger.Claim{claim("x", whole("a"))}))
}
