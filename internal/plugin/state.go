package plugin

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	informers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

const (
	stateRetry = time.Second
	// stateLag gathers the claims of a burst into one write, and keeps that out of their way.
	stateLag = 50 * time.Millisecond
	// preparedLag lets a pod start before its claim is listed as prepared, in one write with its use.
	preparedLag = useLag + 200*time.Millisecond
	// farewellTimeout bounds the last write, so that an absent API server does not delay shutdown.
	farewellTimeout = 3 * time.Second
)

// allocationState follows the node's GpuAllocationState, and writes the plugin's fields of it.
type allocationState struct{ *environment }

// open puts the object on the board, creates it if need be, and says why it is not Ready.
func (s allocationState) open(ctx context.Context, message string) error {
	current, _ := s.read()
	state := api.NewGpuAllocationState(&api.GpuAllocationStateConfig{Name: s.NodeName, Namespace: s.Namespace, Owner: new(owner(s.NodeName, current.nodeUID))}, s.Clients.GPU)
	state.Status = api.GpuAllocationStateStatusNotReady
	// These count only if the object has to be created.
	if kept := s.taintsFile().load(); kept != nil {
		state.Spec.TaintedDevices, state.Spec.Alerts = kept.Taints, kept.Alerts
	}
	if err := state.GetOrCreate(ctx); err != nil {
		return fmt.Errorf("open GpuAllocationState %s/%s: %w", s.Namespace, s.NodeName, err)
	}
	s.update(func(f *facts) { f.state = state.GpuAllocationState })
	// A plugin that was killed has left it Ready.
	return s.Clients.PatchState(ctx, s.Namespace, s.NodeName, status(api.GpuAllocationStateStatusNotReady, message))
}

func owner(nodeName string, uid types.UID) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: nodeName, UID: uid}
}

// watch passes the reservations on to the node, from now until ctx ends.
func (s allocationState) watch(ctx context.Context) error {
	informer := informers.NewTypedFilteredGpuAllocationStateInformer(s.Clients.GPU, s.Namespace, 0, nil, kube.Named(s.NodeName))
	seen := func(state *v1alpha2.GpuAllocationState) {
		s.gpus.SetReservations(state.Spec.AllocatedClaims)
		s.update(func(f *facts) { f.state = state })
	}
	gone := func() {
		// Nobody else could restore these.
		last, _ := s.read()
		seen(&v1alpha2.GpuAllocationState{Spec: v1alpha2.GpuAllocationStateSpec{TaintedDevices: last.state.Spec.TaintedDevices, Alerts: last.state.Spec.Alerts}})
	}
	var first sync.Once
	err := kube.Watch(ctx, informer, informers.GpuAllocationStateHandlerFuncs{
		AddFunc:    func(state *v1alpha2.GpuAllocationState) { first.Do(func() {}); seen(state) },
		UpdateFunc: func(_, state *v1alpha2.GpuAllocationState) { seen(state) },
		DeleteFunc: func(informers.DeletedGpuAllocationState) { gone() },
	})
	if err == nil {
		// One that went between open and the first list raises no event.
		first.Do(gone)
	}
	return err
}

// keepCurrent writes whenever the object differs from the node. Changes that come during a write go
// together in the next, and nobody waits for one.
func (s allocationState) keepCurrent(ctx context.Context) {
	defer s.sayFarewell(ctx)
	var due time.Time
	for {
		current, outdated := s.read()
		s.taints.follow(ctx, current)
		report := s.gpus.Report()
		want, now := wantedState(s.NodeName, report, current), s.Clock.Now()
		if !canWait(current.state, want) {
			due = time.Time{}
		} else if due.IsZero() {
			due = now.Add(preparedLag)
		}
		var again <-chan time.Time
		if now.Before(due) {
			again = s.Clock.After(due.Sub(now))
		} else if err := s.write(ctx, current, want); err == nil {
			due = time.Time{}
		} else if ctx.Err() == nil {
			if !isWatchBehind(err) {
				klog.FromContext(ctx).Error(err, "Updating the GpuAllocationState failed")
			}
			again = s.Clock.After(stateRetry)
		}
		select {
		case <-report.Outdated:
			<-s.Clock.After(stateLag)
		case <-outdated:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// sayFarewell leaves the object NotReady, with every claim that is prepared.
func (s allocationState) sayFarewell(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	report, message := s.gpus.Report(), names.StatusStopped
	if report.Changed {
		message += ", and has left VFs or bindings in place"
	}
	current, _ := s.read()
	s.taints.follow(ctx, current)
	patch := kube.SetIfChanged(status(api.GpuAllocationStateStatusNotReady, message), "/spec/preparedClaims", current.state.Spec.PreparedClaims, report.Prepared)
	if err := s.Clients.PatchState(ctx, s.Namespace, s.NodeName, patch); err != nil && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "Updating the GpuAllocationState failed")
	}
}

func isWatchBehind(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

// write lets no report that the API server refuses hold up a release or a taint.
func (s allocationState) write(ctx context.Context, current facts, want v1alpha2.GpuAllocationState) error {
	err := s.send(ctx, current, want)
	if essential := withoutReports(current.state, want); err != nil && !isWatchBehind(err) && len(changes(&essential, &want)) > 0 {
		return cmp.Or(s.send(ctx, current, essential), err)
	}
	return err
}

func (s allocationState) send(ctx context.Context, current facts, want v1alpha2.GpuAllocationState) error {
	have := current.state
	switch {
	case have.ResourceVersion == "" && current.nodeUID == "":
		// It went with its Node, and comes back with it.
		return nil
	case have.ResourceVersion == "":
		return s.recreate(ctx, want)
	}
	patch := changes(have, &want)
	if len(patch) == 0 {
		return nil
	}
	return s.Clients.PatchState(ctx, s.Namespace, s.NodeName, patch)
}

// recreate makes the object whole from the start, or the controller would give prepared and tainted
// devices away.
func (s allocationState) recreate(ctx context.Context, want v1alpha2.GpuAllocationState) error {
	want.Name = s.NodeName
	_, err := s.Clients.GPU.GpuV1alpha2().GpuAllocationStates(s.Namespace).Create(ctx, &want, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create GpuAllocationState: %w", err)
	}
	return nil
}
