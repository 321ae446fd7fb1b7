package plugin

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer/offertest"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func TestPublicationsAreEqualExactlyIfTheirSlicesAre(t *testing.T) {
	offers := offertest.FromList(t, "arc-pro-b60:2", sriov.Exact).Offers
	uids := offers.UIDs()
	var all []publication
	for _, mib := range [][2]uint64{{0, 0}, {1024, 0}, {2048, 0}, {0, 1024}, {1024, 1024}, {1024, 2048}} {
		for _, limited := range []sets.Set[string]{nil, sets.New(names.Address(uids[0]))} {
			all = append(all, publication{offers: offers, view: offer.View{
				Usage:    map[string]offer.Usage{uids[0]: {MemoryMiB: mib[0]}, uids[1]: {MemoryMiB: mib[1]}},
				Features: offer.Features{Sharing: true, Taints: true}, Limited: limited,
			}})
		}
	}
	for _, a := range all {
		for _, b := range all {
			if want := reflect.DeepEqual(a.resources("node"), b.resources("node")); a.equal(b) != want {
				t.Errorf("equal is not %v for %+v and %+v", want, a.view, b.view)
			}
		}
	}
}
