package node

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// absence is what the last scan says of the published GPUs that it did not find usable. Such a GPU stays
// listed, without offers, until it is back or dismissed.
type absence struct {
	// displaced holds those of missing at whose address another model is now.
	missing, displaced sets.Set[string]
	// forgotten says why the scan has dropped some.
	forgotten map[string]string
}

// findAbsence leaves out the GPUs at mute addresses, which cannot be asked.
func findAbsence(published offer.Set, inventory discovery.Inventory, mute sets.Set[string]) absence {
	a, usable := absence{missing: sets.New[string](), displaced: sets.New[string]()}, map[string]string{}
	for _, gpu := range inventory.GPUs {
		usable[gpu.Address] = names.UID(gpu.Address, gpu.DeviceID)
	}
	for uid := range published {
		if now, taken := usable[names.Address(uid)]; now != uid && !mute.Has(names.Address(uid)) {
			if a.missing.Insert(uid); taken {
				a.displaced.Insert(uid)
			}
		}
	}
	return a
}

// Dismiss has missing GPUs forgotten, by the first Rescan that can withdraw their offers.
func (n *Node) Dismiss(uids ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, uid := range uids {
		if n.absence.missing.Has(uid) && n.state.Dismissed[uid] == "" {
			n.apply(func(state *checkpoint.State) { state.Dismissed[uid] = "an admin has dismissed it" })
		}
	}
}

// dismissals says why missing GPUs need not stay listed. findings are those of the scan before.
func (a absence) dismissals(state checkpoint.State, wanted offer.Set, inventory discovery.Inventory, rules offer.Rules, findings []v1alpha2.Finding) map[string]string {
	causes, gpus := map[string]string{}, slices.DeleteFunc(sets.List(a.missing), func(uid string) bool { return state.Offers[uid].ParentUID != "" })
	for _, uid := range gpus {
		if cause := state.Dismissed[uid]; cause != "" {
			causes[uid] = cause
		} else if rules != nil && rules.For(discovery.GPU{Address: names.Address(uid), DeviceID: state.Offers[uid].DeviceID}).Exclude {
			causes[uid] = "a rule excludes it"
		}
	}

	// Each new GPU stands in for one that is missing, so a loss shows even if it has moved the others.
	newcomers := slices.DeleteFunc(wanted.UIDs(), func(uid string) bool {
		_, known := state.Offers[uid]
		return known || wanted[uid].ParentUID != "" || slices.ContainsFunc(findings, func(f v1alpha2.Finding) bool {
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
		_, present := inventory.Functions()[names.Address(old)]
		return (!present || a.displaced.Has(old)) && wanted[newcomer].DeviceID == state.Offers[old].DeviceID
	})
	pair("its slot now has ", func(old, newcomer string) bool { return names.Address(old) == names.Address(newcomer) })
	return causes
}

// listed returns the wanted GPUs with those that are missing and not dismissed. A VF is its maker's to remove.
func (a absence) listed(published, wanted offer.Set, dismissed map[string]string) offer.Set {
	wanted = maps.Clone(wanted)
	for uid := range a.missing {
		if _, kept := wanted[uid]; dismissed[uid] != "" {
			delete(wanted, uid)
		} else if gpu := published[uid]; !kept && gpu.ParentUID == "" {
			gpu.Offers = nil
			wanted[uid] = gpu
		}
	}
	return wanted
}

// forgetUnlisted moves the dismissals of GPUs that have gone from the offers to forgotten.
func (a *absence) forgetUnlisted(state checkpoint.State) {
	a.forgotten = map[string]string{}
	for uid, cause := range state.Dismissed {
		if _, listed := state.Offers[uid]; !listed {
			a.forgotten[uid] = cause
			delete(state.Dismissed, uid)
		}
	}
	a.missing = a.missing.Intersection(sets.KeySet(state.Offers))
}
