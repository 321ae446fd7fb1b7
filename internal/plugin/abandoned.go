package plugin

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
)

// dropAbandoned releases dormant claims that are no longer allocated here. The kubelet does not if it
// never prepared them, or has lost its own records in a reboot.
func (e *environment) dropAbandoned(ctx context.Context) (err error) {
	current, _ := e.read()
	for uid := range e.gpus.Report().Dormant {
		// The controller keeps each prepared claim reserved, and names it if it has ever seen it.
		reservation, reserved := current.state.Spec.AllocatedClaims[uid]
		if !reserved {
			continue
		}
		if reservation.Name != "" {
			claim, getErr := e.Clients.Core.ResourceV1().ResourceClaims(reservation.Namespace).Get(ctx, reservation.Name, metav1.GetOptions{})
			if getErr != nil && !apierrors.IsNotFound(getErr) {
				return errors.Join(err, fmt.Errorf("get claim: %w", getErr))
			}
			if here := ledger.ClaimOn(e.NodeName, claim); here.UID == uid && len(here.Held)+len(here.Admin) > 0 {
				continue
			}
		}
		err = errors.Join(err, e.abandon(ctx, uid))
	}
	return err
}
