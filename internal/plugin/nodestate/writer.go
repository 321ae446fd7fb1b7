package nodestate

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/handover"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/inventory"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

const (
	writeRetry = time.Second
	// burstLag gathers the claims of a burst into one write, and keeps that out of their way.
	burstLag = 50 * time.Millisecond
	// shutdownTimeout bounds the last write, so that an absent API server does not delay shutdown.
	shutdownTimeout = 3 * time.Second
)

// Writer keeps the plugin's fields of the object current. Its calls must not overlap.
type Writer struct {
	Object    *Object
	Reports   *Reports
	Report    func() node.Report
	Dismiss   func(uids ...string)
	Inventory func() (status inventory.Status, outdated <-chan struct{})
	Lock      *handover.Lock
	// PreparedLag is how long a prepared claim may stay unlisted if its reservation holds the same devices.
	PreparedLag time.Duration

	kept     keptTaints
	keptFile *handover.File[keptTaints]
	// conditions is as last desired. The cache lags, and would have a transition happen twice.
	conditions []metav1.Condition
}

// Start passes on the dismissals that came while no plugin ran, so that those GPUs are not announced again.
func (w *Writer) Start(ctx context.Context) {
	state, _ := w.Object.Get()
	status, _ := w.Inventory()
	w.keptFile = taintsFile(w.Object.DataDir)
	w.kept, w.conditions = *cmp.Or(w.keptFile.Load(), &keptTaints{}), state.Conditions
	w.keepTaints(ctx, state, status)
}

// Run writes whenever the object differs from the node. Changes that come during a write go
// together in the next, and nobody waits for one.
func (w *Writer) Run(ctx context.Context) {
	defer w.shutDown(ctx)
	clock := w.Object.Clock
	var due time.Time
	for {
		have, stateOutdated := w.Object.Get()
		status, statusOutdated := w.Inventory()
		reports, reportsOutdated := w.Reports.value.Watch()
		w.keepTaints(ctx, have, status)
		seen, now := observed{have, w.Report(), status, reports}, clock.Now()
		w.conditions = runningConditions(w.conditions, seen, now)
		want := desiredState(w.Object.NodeName, seen, w.conditions)
		if !canWait(have, want) {
			due = time.Time{}
		} else if due.IsZero() {
			due = now.Add(w.PreparedLag)
		}
		var again <-chan time.Time
		if now.Before(due) {
			again = clock.After(due.Sub(now))
		} else if err := w.write(ctx, seen, want); err == nil {
			due = time.Time{}
		} else if ctx.Err() == nil {
			if !isWatchBehind(err) {
				klog.FromContext(ctx).Error(err, "Updating the GpuAllocationState failed")
			}
			again = clock.After(writeRetry)
		}
		select {
		case <-seen.report.Outdated:
			<-clock.After(burstLag)
		case <-stateOutdated:
		case <-statusOutdated:
		case <-reportsOutdated:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// shutDown leaves the object NotReady, with every claim that is prepared, and no idle pod.
func (w *Writer) shutDown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	report, message := w.Report(), "the plugin has stopped"
	if report.Changed {
		message += ", and has left VFs or bindings in place"
	}
	have, _ := w.Object.Get()
	status, _ := w.Inventory()
	w.keepTaints(ctx, have, status)
	conditions := notReadyConditions(w.conditions, v1alpha2.ReasonStopped, message, !report.Changed, w.Object.Clock.Now())
	patch := kube.SetIfChanged(statusPatch(api.GpuAllocationStateStatusNotReady, message, conditions), "/spec/preparedClaims", have.Spec.PreparedClaims, report.Prepared)
	err := w.Object.Patch(ctx, w.Object.Namespace, w.Object.NodeName, clearIdlePods(patch, have))
	if err != nil && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "Updating the GpuAllocationState failed")
	}
}

func isWatchBehind(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

// write lets no report that the API server refuses hold up a release or a taint.
func (w *Writer) write(ctx context.Context, seen observed, want v1alpha2.GpuAllocationState) error {
	err := w.send(ctx, seen, want)
	if essential := withoutReports(seen.state, want); err != nil && !isWatchBehind(err) && len(changes(&essential, &want)) > 0 {
		return cmp.Or(w.send(ctx, seen, essential), err)
	}
	return err
}

func (w *Writer) send(ctx context.Context, seen observed, want v1alpha2.GpuAllocationState) error {
	have := seen.state
	switch {
	case have.ResourceVersion == "" && seen.NodeUID == "":
		// It went with its Node, and comes back with it.
		return nil
	case have.ResourceVersion == "":
		// It is whole from the start, or the controller would give prepared and tainted devices away.
		want.Name = w.Object.NodeName
		if _, err := w.Object.Client.GpuV1alpha2().GpuAllocationStates(w.Object.Namespace).Create(ctx, &want, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create GpuAllocationState: %w", err)
		}
		return nil
	}
	patch := changes(have, &want)
	if len(patch) == 0 {
		return nil
	}
	return w.Object.Patch(ctx, w.Object.Namespace, w.Object.NodeName, patch)
}
