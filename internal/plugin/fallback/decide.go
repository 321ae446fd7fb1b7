package fallback

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// outageAnnotation has the version at which the controller's Lease stood when a turn was taken.
const outageAnnotation = v1alpha2.GroupName + "/outage"

// sighting says how long a Lease has had one version. It goes by this node's clock, and not by the
// Lease's times, which are from another's. A missing Lease has the empty version.
type sighting struct {
	version     string
	first, last time.Time
}

func (s sighting) next(version string, now time.Time) sighting {
	if s.first.IsZero() || version != s.version {
		return sighting{version, now, now}
	}
	return sighting{version, s.first, now}
}

func (s sighting) lasted() time.Duration { return s.last.Sub(s.first) }

// takeTurn returns the plugins' Lease as a node is to write it, or nil if it is another's turn. A turn
// ends with its outage, or when its holder has gone silent.
func takeTurn(turn *coordinationv1.Lease, node, outage string, isSilent bool, now time.Time) *coordinationv1.Lease {
	if holder := ptr.Deref(turn.Spec.HolderIdentity, node); holder != node && turn.Annotations[outageAnnotation] == outage && !isSilent {
		return nil
	}
	turn = turn.DeepCopy()
	metav1.SetMetaDataAnnotation(&turn.ObjectMeta, outageAnnotation, outage)
	turn.Spec = coordinationv1.LeaseSpec{HolderIdentity: &node, RenewTime: &metav1.MicroTime{Time: now}}
	return turn
}
