package ledger_test

import (
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

func TestClaimOnKeepsOurResultsOnTheNode(t *testing.T) {
	held := ledger.Result{Driver: names.Driver, Pool: "node", Device: "a", AdminAccess: new(false)}
	admin := ledger.Result{Driver: names.Driver, Pool: "node", Device: "monitor", AdminAccess: new(true)}
	object := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{UID: "x", Namespace: "ml", Name: "x"}}
	assert.Equal(t, claim("x"), ledger.ClaimOn("node", object))

	object.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: []ledger.Result{
		{Driver: "nic.example.com", Pool: "node"}, {Driver: names.Driver, Pool: "other"}, admin, held,
	}}}
	want := claim("x", held)
	want.Admin = []ledger.Result{admin}
	assert.Equal(t, want, ledger.ClaimOn("node", object))
	checkError(t, "", want.Authorize())
}

func TestTheClassForAdminAccessGivesNoGPUWithoutIt(t *testing.T) {
	c := claim("x", ledger.Result{Request: "gpu", Device: "a"})
	c.Requests = []resourceapi.DeviceRequest{{Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: names.ClassAdmin}}}
	checkError(t, "adminAccess: true", c.Authorize())
}

func TestAReservationMatchesOnlyItsOwnAllocation(t *testing.T) {
	share := part("a-shared", 1, 1)
	reservation := reserved(t, share)
	assert.Equal(t, true, claim("x", share).Matches(reservation))
	assert.Equal(t, false, claim("x", share, whole("b")).Matches(reservation))
	for name, change := range map[string]func(*ledger.Result){
		"another offer":   func(result *ledger.Result) { result.Device = "b-shared" },
		"another request": func(result *ledger.Result) { result.Request = "gpu/shared" },
		"another share":   func(result *ledger.Result) { result.ShareID = new(types.UID("later")) },
	} {
		t.Run(name, func(t *testing.T) {
			other := share
			change(&other)
			assert.Equal(t, false, claim("x", other).Matches(reservation))
		})
	}
}
