package publisher

import (
	"reflect"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func TestPublicationsAreEqualExactlyIfTheirSlicesAre(t *testing.T) {
	offers := offertest.FromList(t, "arc-pro-b60:2", sriov.Exact).Offers
	uids := offers.UIDs()
	var all []publication
	for _, mib := range [][2]uint64{{0, 0}, {1024, 0}, {2048, 0}, {24480, 0}, {0, 1024}, {1024, 1024}, {1024, 2048}} {
		all = append(all, publication{offers: offers, view: offer.View{
			Usage:    map[string]offer.Usage{uids[0]: {MemoryMiB: mib[0]}, uids[1]: {MemoryMiB: mib[1]}},
			Features: offer.Features{Sharing: true, Taints: true},
		}})
	}
	for _, a := range all {
		for _, b := range all {
			if want := reflect.DeepEqual(a.resources("node"), b.resources("node")); a.equal(b) != want {
				t.Errorf("equal is not %v for %+v and %+v", want, a.view, b.view)
			}
		}
	}
}
