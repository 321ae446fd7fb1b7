package podresources

import (
	"cmp"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// The causes of an unknown use. The first two are disagreements.
const (
	CauseNoPod       = "the plugin has prepared it, but the kubelet has no pod with it"
	CauseNotPrepared = "the kubelet has given it to a pod, but the plugin has not prepared it"
	CauseNoAnswer    = "the kubelet does not answer"
)

// Claim is a prepared claim.
type Claim struct {
	// Name is NAMESPACE/NAME.
	Name    string
	Devices []v1alpha2.AllocatedGpu
	// Pods names those that the claim is reserved for. It is needed only if [Listing.Lacks] the claim.
	Pods []string
}

func (c Claim) device(held v1alpha2.AllocatedGpu) Device {
	return Device{c.Name, held.Offer, held.ShareID}
}

// Lacks reports whether a claim has a device that no container is listed with. The kubelet lists no
// ordinary init container, so the claim's pod may still be there.
func (l Listing) Lacks(claim Claim) bool {
	return slices.ContainsFunc(claim.Devices, func(held v1alpha2.AllocatedGpu) bool { return l.Users[claim.device(held)] == nil })
}

// Compare returns the use of each device that either side knows of, in a stable order. kubelet is nil
// if it has not answered.
func Compare(prepared []Claim, kubelet *Listing) []v1alpha2.DeviceUse {
	uses := []v1alpha2.DeviceUse{}
	add := func(device Device, users []string, cause string) {
		use := v1alpha2.DeviceUse{Offer: device.Offer, ShareID: device.ShareID, Claim: device.Claim, State: v1alpha2.UseUsed, Users: users, Cause: cause}
		if cause != "" {
			use.State = v1alpha2.UseUnknown
		}
		uses = append(uses, use)
	}
	known := sets.New[string]()
	for _, claim := range prepared {
		known.Insert(claim.Name)
		for _, held := range claim.Devices {
			users, cause := kubelet.usersOf(claim, held)
			add(claim.device(held), users, cause)
		}
	}
	if kubelet != nil {
		for device, users := range kubelet.Users {
			// The further devices of a prepared claim are those with admin access, which hold nothing.
			if !known.Has(device.Claim) {
				add(device, sets.List(users), CauseNotPrepared)
			}
		}
	}
	slices.SortFunc(uses, func(a, b v1alpha2.DeviceUse) int {
		return cmp.Or(cmp.Compare(a.Offer, b.Offer), cmp.Compare(a.Claim, b.Claim), cmp.Compare(a.ShareID, b.ShareID))
	})
	return uses
}

func (l *Listing) usersOf(claim Claim, held v1alpha2.AllocatedGpu) (users []string, cause string) {
	if l == nil {
		return nil, CauseNoAnswer
	}
	if containers := l.Users[claim.device(held)]; containers != nil {
		return sets.List(containers), ""
	}
	for device := range l.Users {
		// The kubelet has the claim with other devices.
		if device.Claim == claim.Name {
			return nil, CauseNoPod
		}
	}
	for _, pod := range slices.Sorted(slices.Values(claim.Pods)) {
		if l.Pods.Has(path.Dir(claim.Name) + "/" + pod) {
			users = append(users, pod)
		}
	}
	if users == nil {
		return nil, CauseNoPod
	}
	return users, ""
}
