package plugin

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/podresources"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	reasonDisagreement = "KubeletDisagrees"
	// useLag lets the kubelet take in the plugin's answers, and gathers those of a burst.
	useLag = time.Second
)

// followUses compares the prepared claims with the kubelet's view, after each change and each rescan
// interval.
func (e *environment) followUses(ctx context.Context) {
	disputes := podresources.Disputes{After: e.DisagreementAfter}
	for e.PodResourcesSocket != "" && ctx.Err() == nil {
		prepared := e.gpus.Report().Prepared
		uses := e.compareUses(ctx, prepared)
		// The kubelet's answer may be older or newer than a change that came meanwhile.
		if ctx.Err() == nil && reflect.DeepEqual(prepared, e.gpus.Report().Prepared) {
			news, lasting := disputes.Note(uses, e.Clock.Now())
			e.update(func(f *facts) { f.uses, f.disagreements = uses, lasting })
			for _, use := range news {
				e.warn(reasonDisagreement, fmt.Sprintf("Device %s of claim %s: %s", use.Offer, use.Claim, use.Cause))
			}
		}
		e.awaitOtherClaims(ctx, prepared)
	}
}

func (e *environment) compareUses(ctx context.Context, prepared map[string]v1alpha2.PreparedClaim) []v1alpha2.DeviceUse {
	listing, err := podresources.List(ctx, e.PodResourcesSocket)
	current, _ := e.read()
	named := e.gpus.ClaimNames()
	var claims []podresources.Claim
	for _, uid := range slices.Sorted(maps.Keys(prepared)) {
		name := current.claimName(uid, named[uid])
		claim := podresources.Claim{Name: ledger.Label(uid, name.Namespace, name.Name), Devices: prepared[uid], AdminAccess: current.state.Spec.AllocatedClaims[uid].AdminAccess}
		if err == nil && name.Name != "" && listing.Lacks(claim) {
			object, err := e.Clients.Core.ResourceV1().ResourceClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
			if err == nil && string(object.UID) == uid && ledger.ClaimOn(e.NodeName, object).Matches(prepared[uid]) {
				for _, pod := range ledger.PodsOf(object) {
					claim.Pods = append(claim.Pods, pod.Name)
				}
			}
		}
		claims = append(claims, claim)
	}
	if err != nil {
		klog.FromContext(ctx).V(1).Info("The use of devices is unknown", "err", err)
		return podresources.Compare(claims, nil)
	}
	return podresources.Compare(claims, &listing)
}

func (e *environment) awaitOtherClaims(ctx context.Context, prepared map[string]v1alpha2.PreparedClaim) {
	due := e.Clock.NewTimer(e.RescanInterval)
	defer due.Stop()
	for {
		report := e.gpus.Report()
		if !reflect.DeepEqual(prepared, report.Prepared) {
			due.Reset(useLag)
			report.Outdated = nil
		}
		select {
		case <-report.Outdated:
		case <-due.C():
			return
		case <-ctx.Done():
			return
		}
	}
}
