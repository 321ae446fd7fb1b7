package inventory

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// findMissing leaves out the GPUs at unreadable addresses.
func (s *Status) findMissing(published offer.Set, scan discovery.Inventory, unreadable sets.Set[string]) {
	s.Missing, s.Displaced = sets.New[string](), sets.New[string]()
	usable := map[string]string{}
	for _, gpu := range scan.GPUs {
		usable[gpu.Address] = names.UID(gpu.Address, gpu.DeviceID)
	}
	for uid := range published {
		now, taken := usable[names.Address(uid)]
		if now == uid || unreadable.Has(names.Address(uid)) {
			continue
		}
		s.Missing.Insert(uid)
		if taken {
			s.Displaced.Insert(uid)
		}
	}
}

// dismissals says why missing GPUs need not stay listed. findings are those of the scan before.
func (s *Status) dismissals(cp checkpoint.State, desired offer.Set, scan discovery.Inventory, rules offer.Rules, findings []v1alpha2.Finding) map[string]string {
	causes, gpus := map[string]string{}, slices.DeleteFunc(sets.List(s.Missing), func(uid string) bool { return cp.Offers[uid].ParentUID != "" })
	for _, uid := range gpus {
		if cause := cp.Dismissed[uid]; cause != "" {
			causes[uid] = cause
		} else if rules != nil && rules.For(discovery.GPU{Address: names.Address(uid), DeviceID: cp.Offers[uid].DeviceID}).Exclude {
			causes[uid] = "a rule excludes it"
		}
	}

	// Each new GPU stands in for one that is missing, so a loss shows even if it has moved the others.
	newcomers := slices.DeleteFunc(desired.UIDs(), func(uid string) bool {
		_, known := cp.Offers[uid]
		return known || desired[uid].ParentUID != "" || slices.ContainsFunc(findings, func(f v1alpha2.Finding) bool {
			return f.Reason == offer.ReasonExcluded && f.PCIAddress == names.Address(uid)
		})
	})
	pair := func(cause string, matches func(old, newcomer string) bool) {
		for _, uid := range gpus {
			if i := slices.IndexFunc(newcomers, func(newcomer string) bool { return matches(uid, newcomer) }); i >= 0 && causes[uid] == "" {
				causes[uid] = cause + newcomers[i]
				newcomers = slices.Delete(newcomers, i, i+1)
			}
		}
	}
	pair("it is back as ", func(old, newcomer string) bool {
		_, present := scan.Functions()[names.Address(old)]
		return (!present || s.Displaced.Has(old)) && desired[newcomer].DeviceID == cp.Offers[old].DeviceID
	})
	pair("its slot now has ", func(old, newcomer string) bool { return names.Address(old) == names.Address(newcomer) })
	return causes
}

// withMissing returns the desired GPUs with those that are missing and not dismissed. A VF is its maker's to remove.
func (s *Status) withMissing(published, desired offer.Set, dismissed map[string]string) offer.Set {
	desired = maps.Clone(desired)
	for uid := range s.Missing {
		if _, kept := desired[uid]; dismissed[uid] != "" {
			delete(desired, uid)
		} else if gpu := published[uid]; !kept && gpu.ParentUID == "" {
			gpu.Offers = nil
			desired[uid] = gpu
		}
	}
	return desired
}

// list fills in Allocatable, and moves the dismissals of GPUs that have gone from the offers to Forgotten.
func (s *Status) list(offers offer.Set, dismissed map[string]string) {
	s.Allocatable, s.Missing, s.Forgotten = offers.Allocatable(), s.Missing.Intersection(sets.KeySet(offers)), map[string]string{}
	for uid, gpu := range s.Allocatable {
		gpu.Missing = s.Missing.Has(uid)
		s.Allocatable[uid] = gpu
	}
	for uid, cause := range dismissed {
		if _, listed := offers[uid]; !listed {
			s.Forgotten[uid] = cause
			delete(dismissed, uid)
		}
	}
}
