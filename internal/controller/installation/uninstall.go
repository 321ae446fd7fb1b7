package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

const (
	drainPoll = time.Second
	// undoTimeout is within the 30 s that a pod has after SIGTERM.
	undoTimeout = 10 * time.Second
	maxListed   = 100
	howToForce  = "To uninstall all the same, add --no-hooks. The driver goes on working meanwhile, but Helm upgrades it " +
		"again only after a helm rollback to its present revision."
)

// Uninstall makes a cluster ready for the chart to go.
type Uninstall struct {
	Clients   kube.Clients
	Clock     clock.PassiveClock
	Namespace string
	// SettingsConfigMap is the one that the plugins watch.
	SettingsConfigMap string
	// Timeout is how long the plugins may take to clear their nodes.
	Timeout time.Duration
	// Job names the one that runs this, if any does.
	Job string
}

// cluster is what of the driver is in a cluster.
type cluster struct {
	claims []resourceapi.ResourceClaim
	slices []resourceapi.ResourceSlice
	states []v1alpha2.GpuAllocationState
}

// Run has every plugin withdraw its offers and clear its GPUs. If a claim is live or a node is not
// cleared in time, it says so and leaves the driver working.
func (u Uninstall) Run(ctx context.Context) error {
	if byHand, err := wasAppliedByHand(ctx, u.Clients, u.Namespace, u.Job); err != nil || byHand {
		return err
	}
	now, err := u.observe(ctx)
	if err = cmp.Or(err, now.checkNoClaims()); err != nil {
		return err
	}
	err = u.annotate(ctx, `"true"`)
	if err == nil {
		err = u.awaitCleared(ctx)
	}
	if err != nil {
		undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
		defer cancel()
		return errors.Join(err, u.annotate(undo, "null"))
	}
	return nil
}

func (u Uninstall) awaitCleared(ctx context.Context) error {
	began := u.Clock.Now()
	return wait.PollUntilContextCancel(ctx, drainPoll, true, func(ctx context.Context) (done bool, err error) {
		now, err := u.observe(ctx)
		if err = cmp.Or(err, now.checkNoClaims()); err != nil {
			return false, err
		}
		if u.Clock.Since(began) >= u.Timeout {
			return true, now.checkCleared()
		}
		return now.checkCleared() == nil, nil
	})
}

// observe reads the claims last: once no offer is left, none can be allocated after that.
func (u Uninstall) observe(ctx context.Context) (cluster, error) {
	states, stateErr := u.Clients.GPU.GpuV1alpha2().GpuAllocationStates(u.Namespace).List(ctx, metav1.ListOptions{})
	offers, sliceErr := u.Clients.Core.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: resourceapi.ResourceSliceSelectorDriver + "=" + names.Driver})
	claims, claimErr := u.Clients.Core.ResourceV1().ResourceClaims("").List(ctx, metav1.ListOptions{})
	if err := errors.Join(stateErr, sliceErr, claimErr); err != nil {
		return cluster{}, fmt.Errorf("read the cluster: %w", err)
	}
	return cluster{claims: claims.Items, slices: offers.Items, states: states.Items}, nil
}

func (u Uninstall) annotate(ctx context.Context, jsonValue string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, names.UninstallAnnotation, jsonValue)
	// After an install that failed early, there is no ConfigMap and no plugin.
	_, err := u.Clients.Core.CoreV1().ConfigMaps(u.Namespace).Patch(ctx, u.SettingsConfigMap, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("annotate ConfigMap %s: %w", u.SettingsConfigMap, err)
	}
	return nil
}

// checkNoClaims also counts a claim that is only prepared: its container may still be running.
func (c cluster) checkNoClaims() error {
	live := map[string]string{}
	for _, state := range c.states {
		for uid := range state.Spec.PreparedClaims {
			reservation := state.Spec.AllocatedClaims[uid]
			live[uid] = fmt.Sprintf("%s, still prepared on node %s", ledger.Label(uid, reservation.Namespace, reservation.Name), state.Name)
		}
	}
	for _, claim := range c.claims {
		if results := ledger.Results(&claim); len(results) > 0 {
			line := fmt.Sprintf("%s/%s, on node %s", claim.Namespace, claim.Name, results[0].Pool)
			for _, pod := range ledger.PodsOf(&claim) {
				line += ", pod " + pod.Name
			}
			live[string(claim.UID)] = line
		}
	}
	return refusal("these claims still have GPUs; delete their pods first", slices.Collect(maps.Values(live)))
}

func (c cluster) checkCleared() error {
	busy := map[string]string{}
	for _, slice := range c.slices {
		busy[slice.Spec.Pool.Name] = slice.Spec.Pool.Name + ": it still has offers"
	}
	for _, state := range c.states {
		if !isCleared(state) {
			busy[state.Name] = state.Name + ": " + state.StatusMessage
		}
	}
	return refusal("the plugins of these nodes have not cleared their GPUs", slices.Collect(maps.Values(busy)))
}

// isCleared has to go by the claims if the last plugin was one that wrote no conditions.
func isCleared(state v1alpha2.GpuAllocationState) bool {
	return state.Status != api.GpuAllocationStateStatusReady && len(state.Spec.PreparedClaims) == 0 &&
		(len(state.Conditions) == 0 || meta.IsStatusConditionTrue(state.Conditions, v1alpha2.ConditionCleared))
}

func refusal(heading string, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	slices.Sort(lines)
	if more := len(lines) - maxListed; more > 0 {
		lines = append(lines[:maxListed], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%s:\n  %s\n%s", heading, strings.Join(lines, "\n  "), howToForce)
}
