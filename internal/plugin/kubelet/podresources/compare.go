package podresources

import (
	"cmp"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// The causes of an unknown use. The first two are disagreements.
const (
	CauseNoPod       = "the plugin has prepared it, but the kubelet has no pod with it"
	CauseNotPrepared = "the kubelet has given it to a pod, but the plugin has not prepared it"
	CauseNoAnswer    = "the kubelet does not answer"
)

// A tenant chooses how many containers a pod has, and their names. These bound what they add to the
// GpuAllocationState: for one device, and for the node, divided equally between its devices.
const (
	maxUsers     = 16
	maxUserBytes = 96 << 10
)

// Claim is a prepared claim.
type Claim struct {
	// Name is NAMESPACE/NAME.
	Name    string
	Devices []v1alpha2.AllocatedGpu
	// AdminAccess names the offers that it has with admin access.
	AdminAccess []string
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
	known := map[string]Claim{}
	for _, claim := range prepared {
		known[claim.Name] = claim
		for _, held := range claim.Devices {
			users, cause := kubelet.usersOf(claim, held)
			add(claim.device(held), users, cause)
		}
	}
	if kubelet != nil {
		for device, users := range kubelet.Users {
			if claim, isPrepared := known[device.Claim]; !isPrepared {
				add(device, sets.List(users), CauseNotPrepared)
			} else if slices.Contains(claim.AdminAccess, device.Offer) {
				add(Device{Claim: device.Claim, Offer: device.Offer}, sets.List(users), "")
			}
		}
	}
	for i := range uses {
		shorten(&uses[i], maxUserBytes/len(uses))
	}
	slices.SortFunc(uses, func(a, b v1alpha2.DeviceUse) int {
		return cmp.Or(cmp.Compare(a.Offer, b.Offer), cmp.Compare(a.Claim, b.Claim), cmp.Compare(a.ShareID, b.ShareID))
	})
	return uses
}

// shorten keeps the first container of each pod before any second one, since people look for pods.
func shorten(use *v1alpha2.DeviceUse, bytes int) {
	first := slices.CompactFunc(slices.Clone(use.Users), func(a, b string) bool { return path.Dir(a) == path.Dir(b) })
	further := slices.DeleteFunc(slices.Clone(use.Users), sets.New(first...).Has)
	var kept []string
	for _, user := range slices.Concat(first, further) {
		bytes -= len(user)
		if bytes >= 0 && len(kept) < maxUsers {
			kept = append(kept, user)
		}
	}
	slices.Sort(kept)
	use.Users, use.MoreUsers = kept, int32(len(use.Users)-len(kept))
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

// Disagreements tells those that last from the moments in which a pod starts or ends.
type Disagreements struct {
	// After is how long one must last.
	After time.Duration

	since map[Device]time.Time
	// noted is the time of the last Note.
	noted time.Time
}

// Note takes the present uses. It returns the disagreements that have just come to last, and the
// number of all that do.
func (d *Disagreements) Note(uses []v1alpha2.DeviceUse, now time.Time) (news []v1alpha2.DeviceUse, lasting int) {
	since := map[Device]time.Time{}
	for _, use := range uses {
		if use.Cause != CauseNoPod && use.Cause != CauseNotPrepared {
			continue
		}
		device := Device{use.Claim, use.Offer, use.ShareID}
		began, known := d.since[device]
		since[device] = cmp.Or(began, now)
		if now.Sub(since[device]) >= d.After {
			lasting++
			if !known || d.noted.Sub(began) < d.After {
				news = append(news, use)
			}
		}
	}
	d.since, d.noted = since, now
	return news, lasting
}
