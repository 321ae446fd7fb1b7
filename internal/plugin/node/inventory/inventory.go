// Package inventory turns scans of the machine into offers, and keeps missing GPUs in sight. It does no I/O.
package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const reasonNotWritable = "SysfsNotWritable"

// Status is the outcome of the last scan. Its parts must not be changed.
type Status struct {
	// Scans counts the scans so far.
	Scans       int
	Allocatable map[string]v1alpha2.AllocatableGpu
	Findings    []v1alpha2.Finding
	// Missing holds the published GPUs that were not found usable, and Displaced those of them at whose
	// address another model is now. They stay listed, without offers, until they are back or dismissed.
	Missing, Displaced sets.Set[string]
	// Forgotten says why the scan has dropped some.
	Forgotten map[string]string
}

// Inventory is what the node has. It is safe for concurrent use.
type Inventory struct {
	mu       sync.Mutex
	rules    offer.Rules
	features offer.Features
	// These have the addresses of the GPUs that have had VFs of ours, or been on VFIO, since the scan began.
	owned, rebound sets.Set[string]
	status         Status
}

// New returns an inventory that has seen no scan. While rules is nil, what is published stays as it is.
func New(rules offer.Rules, features offer.Features) *Inventory {
	return &Inventory{rules: rules, features: features, owned: sets.New[string](), rebound: sets.New[string]()}
}

// SetRules replaces the admin's rules, from the next Update on.
func (i *Inventory) SetRules(rules offer.Rules) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.rules = rules
}

// SetFeatures replaces what the cluster is known to support, from the next Update on.
func (i *Inventory) SetFeatures(features offer.Features) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.features = features
}

// Status returns the outcome of the last Update.
func (i *Inventory) Status() Status {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.status
}

// BeginScan forgets our earlier changes to hardware. NoteChanges must follow, for those that last.
func (i *Inventory) BeginScan() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.owned, i.rebound = sets.New[string](), sets.New[string]()
}

// NoteChanges must see each new checkpoint, or a scan could take our VFs and bindings for someone else's.
func (i *Inventory) NoteChanges(cp checkpoint.State) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for uid := range cp.VFs {
		i.owned.Insert(names.Address(uid))
	}
	for uid := range cp.Rebound {
		i.rebound.Insert(names.Address(uid))
	}
}

// Update takes the result of a scan, and returns the checkpoint's next Offers and Dismissed. Retired offers
// named in removable are withdrawn. denied, if not nil, says why the plugin may not make VFs.
func (i *Inventory) Update(cp checkpoint.State, scan discovery.Inventory, removable sets.Set[string], denied error) (offer.Set, map[string]string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	// A GPU that is on VFIO, or hangs, cannot be asked anything. It stays as it was.
	unreadable := i.rebound.Clone()
	var skipped []v1alpha2.Finding
	for _, s := range scan.Skipped {
		if s.Code == discovery.NoAnswer {
			unreadable.Insert(s.Address)
		}
		if !i.owned.Has(s.ParentAddress) && !i.rebound.Has(s.Address) {
			skipped = append(skipped, s.Finding())
		}
	}
	desired, findings := i.build(cp.Offers, scan, unreadable, denied != nil)

	next := Status{Scans: i.status.Scans + 1, Findings: slices.Concat(findings, skipped, deniedFindings(scan.GPUs, denied))}
	slices.SortStableFunc(next.Findings, func(a, b v1alpha2.Finding) int { return cmp.Compare(a.PCIAddress, b.PCIAddress) })
	next.findMissing(cp.Offers, scan, unreadable)
	dismissed := next.dismissals(cp, desired, scan, i.rules, i.status.Findings)
	offers := offer.Merge(cp.Offers, next.withMissing(cp.Offers, desired, dismissed), removable)
	next.list(offers, dismissed)
	i.status = next
	return offers, dismissed
}

// build applies the rules to a scan.
func (i *Inventory) build(published offer.Set, scan discovery.Inventory, unreadable sets.Set[string], denied bool) (offer.Set, []v1alpha2.Finding) {
	if i.rules == nil {
		return published, nil
	}
	features := i.features
	features.NoVFs = features.NoVFs || denied
	desired, findings := offer.Build(scan, published, i.owned.Has, i.rules, features)
	for uid, gpu := range published {
		if unreadable.Has(names.Address(uid)) {
			desired[uid] = gpu
		}
	}
	findings = slices.DeleteFunc(findings, func(f v1alpha2.Finding) bool { return i.rebound.Has(f.PCIAddress) })
	kept := slices.DeleteFunc(slices.Clone(i.status.Findings), func(f v1alpha2.Finding) bool { return !i.rebound.Has(f.PCIAddress) })
	return desired, append(findings, kept...)
}

// deniedFindings says why GPUs that could have VFs are offered without, if denied is not nil.
func deniedFindings(gpus []discovery.GPU, denied error) (findings []v1alpha2.Finding) {
	for _, gpu := range gpus {
		if denied != nil && gpu.MaxVFs > 0 {
			findings = append(findings, v1alpha2.Finding{
				PCIAddress: gpu.Address, Reason: reasonNotWritable, Cause: fmt.Sprintf("the plugin may not make VFs: %v", denied),
				Cure: "let it write to the host's /sys and restart it, or set plugin.makeVFs=false",
			})
		}
	}
	return findings
}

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
