package plugin

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/node"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	informers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

const (
	stateRetry = time.Second
	// farewellTimeout bounds the last write, so that an absent API server does not delay shutdown.
	farewellTimeout = 3 * time.Second
)

// allocationState follows the node's GpuAllocationState, and writes the plugin's fields of it.
type allocationState struct {
	config   Config
	identity api.GpuAllocationStateConfig
	cluster  cluster

	mu sync.Mutex
	// object is as last seen. Once it is deleted, only its taints remain.
	object  *v1alpha2.GpuAllocationState
	changed chan struct{}
}

func openState(ctx context.Context, config Config, self *corev1.Node, cluster cluster) (*allocationState, error) {
	s := &allocationState{
		config: config, cluster: cluster, changed: make(chan struct{}),
		identity: api.GpuAllocationStateConfig{
			Name: self.Name, Namespace: config.Namespace,
			Owner: &metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: self.Name, UID: self.UID},
		},
	}
	state := api.NewGpuAllocationState(&s.identity, config.Clients.GPU)
	state.Status, state.StatusMessage = api.GpuAllocationStateStatusNotReady, "the plugin is starting"
	if err := state.GetOrCreate(ctx); err != nil {
		return nil, fmt.Errorf("open GpuAllocationState %s/%s: %w", config.Namespace, self.Name, err)
	}
	s.object = state.GpuAllocationState
	// A plugin that was killed has left it Ready.
	return s, s.setNotReady(ctx, "the plugin is starting")
}

func (s *allocationState) current() *v1alpha2.GpuAllocationState {
	object, _ := s.snapshot()
	return object
}

func (s *allocationState) snapshot() (object *v1alpha2.GpuAllocationState, outdated <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.object, s.changed
}

func (s *allocationState) set(object *v1alpha2.GpuAllocationState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.object = object
	close(s.changed)
	s.changed = make(chan struct{})
}

// watch passes the reservations on to the node, from now until ctx ends.
func (s *allocationState) watch(ctx context.Context, gpus *node.Node) error {
	informer := informers.NewTypedFilteredGpuAllocationStateInformer(s.config.Clients.GPU, s.identity.Namespace, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", s.identity.Name).String()
	})
	seen := func(state *v1alpha2.GpuAllocationState) {
		gpus.SetReservations(state.Spec.AllocatedClaims)
		s.set(state)
	}
	registration, err := informer.AddTypedEventHandler(informers.GpuAllocationStateHandlerFuncs{
		AddFunc:    seen,
		UpdateFunc: func(_, state *v1alpha2.GpuAllocationState) { seen(state) },
		DeleteFunc: func(informers.DeletedGpuAllocationState) {
			seen(&v1alpha2.GpuAllocationState{Spec: v1alpha2.GpuAllocationStateSpec{TaintedDevices: s.current().Spec.TaintedDevices}})
		},
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		return fmt.Errorf("watch GpuAllocationState: %w", context.Cause(ctx))
	}
	return nil
}

// keepCurrent writes whenever the object differs from the node. Changes that come during a write go
// together in the next, and nobody waits for one.
func (s *allocationState) keepCurrent(ctx context.Context, gpus *node.Node) {
	for {
		report := gpus.Report()
		object, outdated := s.snapshot()
		var retry <-chan time.Time
		if err := s.write(ctx, object, report); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Updating the GpuAllocationState failed")
			retry = s.config.Clock.After(stateRetry)
		}
		select {
		case <-report.Outdated:
		case <-outdated:
		case <-retry:
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
			if err := s.setNotReady(last, "the plugin has stopped"); err != nil {
				klog.FromContext(ctx).Error(err, "Updating the GpuAllocationState failed")
			}
			cancel()
			return
		}
	}
}

func (s *allocationState) write(ctx context.Context, object *v1alpha2.GpuAllocationState, report node.Report) error {
	message := summary(report, s.cluster)
	if object.Status == api.GpuAllocationStateStatusReady && object.StatusMessage == message &&
		equality.Semantic.DeepEqual(object.Spec.AllocatableDevices, report.Allocatable) &&
		equality.Semantic.DeepEqual(object.Spec.PreparedClaims, report.Prepared) {
		return nil
	}
	err := s.patch(ctx, status(api.GpuAllocationStateStatusReady, message).
		Set("/spec/allocatableDevices", report.Allocatable).Set("/spec/preparedClaims", report.Prepared))
	if !apierrors.IsNotFound(err) {
		return err
	}

	// A new object is whole from the start, or the controller would give prepared devices away. Its
	// owner is looked up again, because the old one's end may be why it is gone.
	self, err := s.config.Clients.Core.CoreV1().Nodes().Get(ctx, s.identity.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	s.identity.Owner.UID = self.UID
	state := api.NewGpuAllocationState(&s.identity, s.config.Clients.GPU)
	state.Status, state.StatusMessage = api.GpuAllocationStateStatusReady, message
	state.Spec = api.GpuAllocationStateSpec{AllocatableDevices: report.Allocatable, PreparedClaims: report.Prepared}
	return state.Create(ctx)
}

func (s *allocationState) setNotReady(ctx context.Context, message string) error {
	return s.patch(ctx, status(api.GpuAllocationStateStatusNotReady, message))
}

func (s *allocationState) patch(ctx context.Context, patch kube.Patch) error {
	_, err := s.config.Clients.GPU.GpuV1alpha2().GpuAllocationStates(s.identity.Namespace).
		Patch(ctx, s.identity.Name, types.JSONPatchType, patch.Bytes(), metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("patch GpuAllocationState: %w", err)
	}
	return nil
}

func status(value, message string) kube.Patch {
	return kube.Patch{}.Set("/status", value).Set("/statusMessage", message)
}

func summary(report node.Report, cluster cluster) string {
	parts := []string{fmt.Sprintf("GPUs: %d, prepared claims: %d", len(report.Offers), len(report.Prepared))}
	if report.Skipped > 0 {
		parts = append(parts, fmt.Sprintf(`unusable GPUs: %d, see "kubelet-plugin discover"`, report.Skipped))
	}
	if cluster.whyNoSharing != "" {
		parts = append(parts, "shares and VFs are off: "+cluster.whyNoSharing)
	}
	return strings.Join(parts, "; ")
}
