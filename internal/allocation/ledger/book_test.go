package ledger_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestReserveDescribesTheDevice(t *testing.T) {
	odd := part("a-shared", 0, 5)
	odd.ConsumedCapacity[names.Memory] = resource.MustParse("1048577")
	assert.Equal(t, devices{
		{UID: "a", Type: "gpu", Memory: 2, Millicores: 5, Mode: "shared", Offer: "a-shared", Request: "gpu", ShareID: "share"},
		{ParentUID: "b", Type: "vf", Memory: 100, Millicores: 50, Profile: "vf2", VFCount: 2, Mode: "vf", Offer: "b-vf2", Request: "gpu", ShareID: "share"},
		{ParentUID: "b", Type: "vf", Memory: 200, Millicores: 60, Profile: "vf2", VFCount: 2, VFIndex: 1, Mode: "vf", Offer: "b-vf2", Request: "gpu", ShareID: "share"},
		{UID: "c1", ParentUID: "c", Type: "vf", Memory: 1000, Millicores: 1000, VFIndex: 1, Mode: "whole", Offer: "c1", Request: "gpu"},
	}, reserved(t, odd, part("b-vf2", 100, 50), part("b-vf2", 200, 60), whole("c1")))
}

func TestReserveBesideOthers(t *testing.T) {
	type results = []ledger.Result
	share, vf := part("a-shared", 600, 600), part("a-vf2", 400, 400)
	for name, c := range map[string]struct {
		held    results
		next    ledger.Result
		wantErr string
	}{
		"another GPU is free":                  {results{whole("a")}, whole("b"), ""},
		"a whole GPU has one holder":           {results{whole("a")}, whole("a"), "GPU a is still held by claim first"},
		"a whole GPU keeps out shares":         {results{whole("a")}, share, "still held"},
		"a share keeps out VFs":                {results{share}, vf, "as a-shared"},
		"a VF keeps out the whole GPU":         {results{vf}, whole("a"), "as a-vf2"},
		"a VF keeps out another count":         {results{vf}, part("a-vf4", 1, 1), "as a-vf2"},
		"shares fill a GPU exactly":            {results{share}, part("a-shared", 400, 400), ""},
		"shares stop at the memory":            {results{share}, part("a-shared", 401, 1), "400 MiB left, not 401"},
		"shares stop at the time":              {results{share}, part("a-shared", 0, 401), "400 millicores left, not 401"},
		"VFs stop at their count":              {results{vf, vf}, part("a-vf2", 1, 1), "all 2 VFs"},
		"VFs stop at their pool":               {results{vf}, part("a-vf2", 501, 1), "500 MiB left"},
		"a VF has a largest size":              {nil, part("a-vf2", 601, 1), "at most 600 MiB"},
		"foreign VFs are independent":          {results{whole("c0")}, part("c1-shared", 1000, 1000), ""},
		"a foreign VF is in one mode":          {results{whole("c0")}, part("c0-shared", 1, 1), "GPU c0 is still held"},
		"an unknown offer is refused":          {nil, whole("z"), `no offer "z"`},
		"a share needs its ID and its amounts": {nil, whole("a-shared"), "DRAConsumableCapacity"},
		"the monitor needs admin access":       {nil, whole("monitor"), "adminAccess"},
	} {
		t.Run(name, func(t *testing.T) {
			book := ledger.NewBook(allocatable())
			book.Hold("first", reserved(t, c.held...))
			_, err := book.Reserve(claim("next", c.next))
			checkError(t, c.wantErr, err)
		})
	}
}

func TestEntriesInIntelsFormHoldTheirGPU(t *testing.T) {
	for name, c := range map[string]struct {
		held v1alpha2.AllocatedGpu
		next ledger.Result
	}{
		"a share":              {v1alpha2.AllocatedGpu{UID: "a", Type: "gpu", Millicores: 1}, part("a-shared", 1, 1)},
		"a planned VF":         {v1alpha2.AllocatedGpu{ParentUID: "a", Type: "vf", Profile: "flex170_m8"}, part("a-vf2", 1, 1)},
		"a VF, for its parent": {v1alpha2.AllocatedGpu{UID: "a0", ParentUID: "a", Type: "vf"}, whole("a")},
		"a VF, for itself":     {v1alpha2.AllocatedGpu{UID: "c0", ParentUID: "c", Type: "vf"}, whole("c0")},
		// It has no UID, so only its index says that it is c1.
		"a planned VF that exists by now": {v1alpha2.AllocatedGpu{ParentUID: "c", Type: "vf", VFIndex: 1}, whole("c1")},
	} {
		t.Run(name, func(t *testing.T) {
			book := ledger.NewBook(allocatable())
			book.Hold("classic", devices{c.held})
			checkError(t, "still held by claim classic", book.Admit("next", reserved(t, c.next)))
		})
	}
}

func TestARefusedClaimHoldsNothing(t *testing.T) {
	book := ledger.NewBook(allocatable())
	book.Hold("first", reserved(t, whole("b"), part("a-shared", 1, 1)))
	checkError(t, "GPU b", book.Admit("second", reserved(t, part("a-shared", 999, 999), whole("b"))))
	checkError(t, "", book.Admit("third", reserved(t, part("a-shared", 999, 999))))
}

func TestTheLowestFreeVFIsChosen(t *testing.T) {
	vf := part("a-vf4", 1, 1)
	book, three := ledger.NewBook(allocatable()), reserved(t, vf, vf, vf)
	book.Hold("first", devices{three[0], three[2]})
	checkError(t, "VF 2 of GPU a is still held", book.Admit("copy", three[2:]))
	got, err := book.Reserve(claim("next", vf, vf))
	checkError(t, "", err)
	assert.Equal(t, []uint64{1, 3}, []uint64{got[0].VFIndex, got[1].VFIndex})
}

func TestAdmitRefusesAReservationThatContradictsItsOffer(t *testing.T) {
	for name, forge := range map[string]func(*v1alpha2.AllocatedGpu){
		"another GPU":   func(device *v1alpha2.AllocatedGpu) { device.ParentUID = "b" },
		"another mode":  func(device *v1alpha2.AllocatedGpu) { device.Mode, device.UID = "whole", "a" },
		"another count": func(device *v1alpha2.AllocatedGpu) { device.VFCount = 4 },
	} {
		t.Run(name, func(t *testing.T) {
			forged := reserved(t, part("a-vf2", 1, 1))
			forge(&forged[0])
			checkError(t, "does not agree", ledger.NewBook(allocatable()).Admit("x", forged))
		})
	}
}
